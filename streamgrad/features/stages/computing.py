"""The stage that adds computed fields to events."""

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.cells import CELL, Cells
from streamgrad.events.stream import Positions
from streamgrad.events.values.columns import numbers_in
from streamgrad.features.computed.counting import Journal
from streamgrad.features.computed.program import NO_JOURNAL, NO_TABLE, Program, compute_events
from streamgrad.features.computed.table import CLOCK
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

_MOST_LATE, _FEWEST_LATE = 0.05, 50  # of the events, as a share and as a count


class Computing:
    """It reads the windows in `table`, and if it `counts`, adds each event to them."""

    lookback = 0

    def __init__(
        self, spec: Spec, program: Program, table: Array = NO_TABLE, counts: bool = False
    ) -> None:
        self.program = program
        self._readings, self._table, self._counts = spec.readings(), table, counts

    def apply(self, cells: Cells, positions: Positions | None = None) -> Cells:
        return self.between(cells, 0, len(cells.status))

    def between(self, cells: Cells, start: int, stop: int, journal: Journal = NO_JOURNAL) -> Cells:
        """The other events keep their places, and have no cells."""
        room = cells.bounds[stop] - cells.bounds[start] + (stop - start) * self.program.outputs
        output = Cells(
            cells.data, np.empty(room, CELL), np.zeros_like(cells.bounds), cells.status.copy()
        )
        state = self._table, journal, self._counts
        compute_events(self.program, self._readings, *state, cells, start, stop, output)
        output.bounds[stop:] = output.bounds[stop]
        return output


class CountingStream(Computing):
    """Counts a stream from its start. What `table` holds stays only if it is of earlier events."""

    def __init__(self, spec: Spec, program: Program, table: Array) -> None:
        super().__init__(spec, program, table, counts=True)
        self._time_field = spec.window_time
        self._shortest_s = float(program.windows.windows["reach"].min())
        self._events = self._late = 0

    def apply(self, cells: Cells, positions: Positions | None = None) -> Cells:
        times = numbers_in(self._readings, cells, self.program.windows.time_field, True) / 1000
        if len(times := times[times == times]):
            self._check_order(times)
        return super().apply(cells)

    def _check_order(self, times: Array) -> None:
        reached = self._table[CLOCK]["time"]
        if not self._events and np.median(times) < reached:
            self._table[:], reached = 0, 0.0
        # A few wild times do not make the rest late.
        borne_out = np.min([times[at:][: max(len(times) - 4, 0)] for at in range(5)], axis=0)
        passed = np.maximum.accumulate(np.concatenate([np.full(5, reached), borne_out]))
        self._events += len(times)
        self._late += int((times < passed[: len(times)] - max(self._shortest_s, 60)).sum())
        if self._late > max(_MOST_LATE * self._events, _FEWEST_LATE):
            raise DataError(
                f'windows need the events in the order of "{self._time_field}", but '
                f"{self._late:,} of the first {self._events:,} come late; sort them"
            )
