"""A source that skips duplicates, with the same verdicts whichever worker reads an event."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from streamgrad.codecs.wire import REPUBLISHED_HEADER
from streamgrad.events.cells import Cells
from streamgrad.events.reasons import OK
from streamgrad.features.spec import Spec
from streamgrad.features.stages.duplicates import Duplicates
from streamgrad.jit import Array
from streamgrad.kafka.source import SourceDecoder
from streamgrad.model.records import Partition
from streamgrad.protocol.ports import Batch, GroupMember


class WithoutRepeats:
    """The topic is the memory: whenever it moves, it first reads the window before that place."""

    def __init__(
        self,
        source: GroupMember,
        first_offsets: Callable[[Iterable[Partition]], Mapping[Partition, int]],
        decoder: SourceDecoder,
    ) -> None:
        self._source = source
        self._first_offsets = first_offsets
        self._decoder = decoder
        self._repeats = Duplicates(decoder.spec, partitions=0)
        self._starts = np.zeros(0, np.int64)  # by owner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

    def decode_for(self, spec: Spec) -> None:
        self._source.decode_for(spec)

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        firsts = self._first_offsets(offsets) if offsets else {}
        assignment, window = self._source.assignment, self._decoder.spec.label.id_window
        self._repeats = Duplicates(self._decoder.spec, len(assignment))
        self._starts = np.array([offsets.get(partition, 0) for partition in assignment], np.int64)
        self._source.read_from(
            {key: min(max(start - window, firsts[key]), start) for key, start in offsets.items()}
        )

    def poll(self, timeout_s: float) -> Batch:
        batch = self._source.poll(timeout_s)
        if not len(batch):
            return batch
        cells = self._repeats.skip(batch.cells, batch.owners, batch.offsets)
        for event in np.flatnonzero(cells.status != batch.cells.status).tolist():
            # A reject that was published again repeats an event that was never learned.
            headers = self._decoder.headers and self._decoder.headers(event)
            if REPUBLISHED_HEADER in dict(headers or ()):
                cells.status[event] = OK
        return _only(replace(batch, cells=cells), batch.offsets >= self._starts[batch.owners])

    def report(self, frontier: Mapping[Partition, int]) -> None:
        self._source.report(frontier)


def _only(batch: Batch, kept: Array) -> Batch:
    if kept.all():
        return batch
    data, cells, bounds, status = batch.cells
    sizes = np.diff(bounds)
    kept_cells = cells[: bounds[-1]][np.repeat(kept, sizes)]
    return replace(
        batch,
        cells=Cells(data, kept_cells, np.cumsum(np.append(0, sizes[kept])), status[kept]),
        owners=batch.owners[kept],
        offsets=batch.offsets[kept],
        payloads=list(compress(batch.payloads, kept)),
    )
