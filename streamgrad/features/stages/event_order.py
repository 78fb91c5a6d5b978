"""Puts a file's rows in the order of their times, which windows need."""

import copy
import tempfile
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamgrad.events.request import FieldRequest
from streamgrad.events.spool import Spool, join_cells, select
from streamgrad.events.stream import EventSlice, EventStream
from streamgrad.events.values.columns import numbers_in, with_gaps_filled
from streamgrad.events.values.field_rules import readings_of
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

_CELLS_A_SHARE = 4_000_000  # which are sorted in memory
_EVENTS_A_SLICE = 2000
_SLIGHT_DISORDER = 0.001  # of the rows


def in_event_order(stream: EventStream, spec: Spec) -> EventStream:
    """The times are read first, by themselves. A pipe cannot be, so it must be in order."""
    if not spec.windows or stream.is_in_time_order or not stream.is_repeatable:
        return stream
    field, quiet = spec.window_time, copy.copy(stream)
    quiet.on_progress = None
    request = spec.request()
    orders = {name: order for name, order in request.date_orders.items() if name == field}
    request = replace(request, fields=[field], features=1, optional=(), date_orders=orders)
    readings = readings_of([field], spec.features)
    parts = [numbers_in(readings, events.cells, 0, as_times=True) for events in quiet.read(request)]
    times = with_gaps_filled(np.concatenate(parts), -np.inf)
    if (times[1:] < times[:-1]).sum() <= _SLIGHT_DISORDER * len(times) and _ends_last(times):
        return stream
    return _Sorted(stream, np.argsort(np.argsort(times, kind="stable")))


def _ends_last(times: Array) -> bool:
    """Whether each hundredth of the rows follows the last, as sorted files side by side do not."""
    medians = [np.median(part) for part in np.array_split(times, min(100, len(times)))]
    return medians == sorted(medians)


class _Sorted(EventStream):
    is_in_time_order = True

    def __init__(self, stream: EventStream, ranks: Array) -> None:
        self.name, self.on_progress = stream.name, stream.on_progress
        self._stream, self._ranks = copy.copy(stream), ranks

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        self._stream.on_progress, size = (
            self.on_progress,
            _CELLS_A_SHARE // len(request.tree.fields),
        )
        shares: list[list[int]] = [[] for _ in range(len(self._ranks) // size + 1)]
        with tempfile.TemporaryFile() as file:
            spool, first = Spool(file), 0
            for events in self._stream.read(request):
                dealt = self._ranks[first : (first := first + len(events.rows))] // size
                for share in np.unique(dealt).tolist():
                    shares[share].append(spool.write(events.cells, np.flatnonzero(dealt == share)))
            by_share = np.argsort(self._ranks // size, kind="stable")
            for number, share in enumerate(filter(None, shares)):
                cells, rows = (
                    join_cells(list(map(spool.read, share))),
                    by_share[number * size :][:size],
                )
                order = np.argsort(self._ranks[rows])
                for start in range(0, len(order), _EVENTS_A_SLICE):
                    chosen = order[start : start + _EVENTS_A_SLICE]
                    yield EventSlice(select(cells, chosen), self.name, rows[chosen])
