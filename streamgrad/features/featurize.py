"""Turns cells into sparse rows."""

from collections.abc import Iterator

import numpy as np

from streamgrad.codecs.forms import other_message_form
from streamgrad.codecs.json.names import explain_names, paths_of_event
from streamgrad.events import reasons
from streamgrad.events.cells import Cells
from streamgrad.events.stream import EventSlice
from streamgrad.features.layout import Layout
from streamgrad.features.row_kernel import ROOM, featurize_rows
from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array


class Featurizer:
    """Not for several threads at once."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.layout = Layout(spec)
        self.request = spec.request(labelled=False)
        self.tree = self.request.tree
        self._scratch = self.layout.new_scratch()
        self._numbers = len(spec.numbers)
        # Features of bounded count are appended before the room is checked, and kernels read ahead.
        self._room = (
            ROOM + 32 + SPARE_FEATURES + 4 * self._numbers + 2 * len(spec.features.overlaps)
        )

    def rows(self, cells: Cells, scaling: Array, start: int, stop: int, labelled: bool) -> Rows:
        """Rows for the events from `start`: at least one, and as many before `stop` as fit."""
        count = stop - start
        rows = Rows(
            bounds=np.empty(count + 1, np.int64),
            indices=np.empty(self._room, np.uint32),
            values=np.empty(self._room, np.float64),
            groups=np.empty(self._room, np.uint16),
            labels=np.empty(count),
            weights=np.empty(count),
            status=np.empty(count, np.uint8),
            culprits=np.empty(count, np.int16),
            numbers=np.empty((count, self._numbers + 2)),
        )
        done = featurize_rows(
            self.layout.tables, self._scratch, scaling, cells, start, labelled, rows
        )
        return rows if done == count else rows.part(0, done)

    def all_rows(self, cells: Cells, scaling: Array, labelled: bool) -> Iterator[Rows]:
        start = 0
        while start < len(cells.status):
            rows = self.rows(cells, scaling, start, len(cells.status), labelled)
            start += len(rows.status)
            yield rows

    def parts(
        self, events: EventSlice, scaling: Array, labelled: bool
    ) -> Iterator[tuple[EventSlice, Rows]]:
        """`all_rows`, each with the events that it is of."""
        start = 0
        for rows in self.all_rows(events.cells, scaling, labelled):
            yield events.part(start, start := start + len(rows.status)), rows

    def explain_event(self, events: EventSlice, rows: Rows, event: int) -> str:
        return self.explain_status(rows, event, events.payloads[event] if events.payloads else None)

    def explain_status(self, rows: Rows, event: int, payload: bytes | None = None) -> str:
        return self.explain(rows.status[event], rows.culprits[event], payload)

    def explain(self, status: int, field: int, payload: bytes | None) -> str:
        """Why an event is unusable. Its payload, if known, lets the message say more."""
        if payload and status in (reasons.NO_FEATURES, reasons.MISSPELT):
            return explain_names(self.tree, paths_of_event(payload))
        if payload and status == reasons.BAD_JSON and (form := other_message_form(payload)):
            return f"the event is {form}"
        return reasons.reason_text(status, self.spec.fields[field])
