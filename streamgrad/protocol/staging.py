"""Runs a worker's batches through the stages, with the same verdicts whichever worker it is."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streamgrad.codecs.payloads import Headers
from streamgrad.codecs.wire import REPUBLISHED_HEADER
from streamgrad.events.cells import Cells
from streamgrad.events.stream import Positions
from streamgrad.features.spec import Spec
from streamgrad.features.stages import Stages
from streamgrad.jit import Array
from streamgrad.model.records import Partition
from streamgrad.protocol.ports import Batch, Topics


class Staging:
    """The topic is the stages' memory: a worker that moves first reads what lies before."""

    def __init__(
        self, spec: Spec, assignment: Sequence[Partition], offsets: Mapping[Partition, int]
    ) -> None:
        self._stages, self._offsets = Stages(spec, True, len(assignment)), offsets
        self._starts = np.array([offsets.get(partition, 0) for partition in assignment], np.int64)

    def offsets_to_read(self, topics: Topics) -> Mapping[Partition, int]:
        if not (lookback := self._stages.lookback) or not self._offsets:
            return self._offsets
        firsts = topics.first_offsets(self._offsets)
        return {
            p: min(max(start - lookback, firsts[p]), start) for p, start in self._offsets.items()
        }

    def apply(self, batch: Batch) -> Batch:
        positions = positions_of(batch.owners, batch.offsets, batch.headers)
        if not len(batch) or (cells := self._stages.apply(batch.cells, positions)) is batch.cells:
            return batch
        return _only(replace(batch, cells=cells), batch.offsets >= self._starts[batch.owners])


def positions_of(owners: Array, offsets: Array, headers: Headers | None) -> Positions:
    return Positions(
        owners,
        offsets,
        lambda event: REPUBLISHED_HEADER in dict((headers and headers(event)) or ()),
    )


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
        times=None if batch.times is None else batch.times[kept],
        logged=None if batch.logged is None else batch.logged[kept],
        payloads=list(compress(batch.payloads, kept)),
    )
