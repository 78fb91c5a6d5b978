"""Stages: what happens to cells between decoding and featurizing, the same by every route."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream, Positions
from streamgrad.features.computed.program import feature_program, label_program
from streamgrad.features.computed.table import empty_table
from streamgrad.features.spec import Spec
from streamgrad.features.stages.computing import Computing, CountingStream
from streamgrad.features.stages.duplicates import Duplicates
from streamgrad.features.stages.examples import Examples
from streamgrad.jit import Array


class Stage(Protocol):
    lookback: int  # the offsets before an event that its verdict depends on

    def apply(self, cells: Cells, positions: Positions) -> Cells:
        """The same events, with other cells or statuses. It leaves `cells` as they are."""


class Stages:
    """All of a model's stages, in order, for one run through some partitions.

    Labelled events are counted in the table of `windows`, and others only read it. With no table,
    a model that has windows is left to compute its features itself.
    """

    def __init__(
        self, spec: Spec, labelled: bool, partitions: int = 1, windows: Array | None = None
    ) -> None:
        self._stages: list[Stage] = []
        if labelled and spec.derived and (program := label_program(spec)).outputs:
            self._stages.append(Computing(spec, program))
        if labelled and (spec.label.conditions or spec.label.rule):
            self._stages.append(Examples(spec.label, spec.fields, spec.readings()))
        if labelled and spec.label.id:
            self._stages.append(Duplicates(spec, partitions))
        if spec.windows and windows is not None:
            kind = CountingStream if labelled else Computing
            self._stages.append(kind(spec, feature_program(spec, labelled), windows))
        elif spec.derived and not spec.windows:
            self._stages.append(Computing(spec, feature_program(spec, labelled)))
        self.lookback = max((stage.lookback for stage in self._stages), default=0)
        self._events = 0

    def apply(self, cells: Cells, positions: Positions | None = None) -> Cells:
        """With no positions, the events follow those of the last call."""
        if not self._stages:
            return cells
        if positions is None:
            offsets = np.arange(self._events, self._events + len(cells.status))
            positions = Positions(np.zeros(len(offsets), np.int32), offsets)
            self._events += len(offsets)
        for stage in self._stages:
            cells = stage.apply(cells, positions)
        return cells


def staged(
    stream: EventStream,
    spec: Spec,
    labelled: bool,
    request: FieldRequest | None = None,
    windows: Array | None = None,
) -> Iterator[EventSlice]:
    """A stream's events, ready to be featurized. A kept `request` spares making one."""
    stages = Stages(
        spec, labelled, stream.partitions, empty_table(spec) if windows is None else windows
    )
    for events in stream.read(request or spec.request(labelled)):
        yield events._replace(cells=stages.apply(events.cells, events.positions))
