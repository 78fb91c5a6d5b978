"""Fields that are passed on beside predictions, such as an id."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamgrad.events.cells import FLOAT, INTEGER, NUMERAL, TIME, Cells
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream
from streamgrad.jit import Array

MAX_KEPT = 100


def also_asking(request: FieldRequest, kept: Sequence[str]) -> FieldRequest:
    own = list(request.fields or ())
    more = [name for name in kept if name not in own]
    optional = set(request.optional) - set(kept)
    return replace(
        request, fields=own + more, optional=optional, verbatim={*request.verbatim, *more}
    )


def split_kept(
    cells: Cells, own: Sequence[str], kept: Sequence[str]
) -> tuple[Cells, list[list[Any]]]:
    """The cells of the model's `own` fields, and a column of values for each kept one."""
    fields = list(dict.fromkeys([*own, *kept]))
    used = cells.cells[: cells.bounds[-1]]
    columns = [_values(cells, np.flatnonzero(used["field"] == fields.index(n))) for n in kept]
    if len(fields) > len(own):
        cells = only_cells(cells, used["field"] < len(own))
    return cells, columns


def only_cells(cells: Cells, is_kept: Array) -> Cells:
    """The same events, without their other cells."""
    counts = np.append(0, np.cumsum(is_kept))
    return cells._replace(cells=np.compress(is_kept, cells.cells), bounds=counts[cells.bounds])


def _values(cells: Cells, places: Any) -> list[Any]:
    """None where there is none, and a list where there are several."""
    found, text = cells.cells[places], cells.data.data
    values: list[Any] = found["value"].tolist()
    for at in np.flatnonzero(found["kind"] != INTEGER).tolist():
        value, _, length, _, kind = found[at].item()
        if kind == FLOAT:
            values[at] = np.int64(value).view(np.float64).item()
        elif kind == TIME:
            values[at] = f"{np.datetime64(value, 'us')}Z"
        else:
            values[at] = str(text[value : value + length], "utf-8", "replace").strip(" ")
            values[at] = _number(values[at]) if kind == NUMERAL else values[at]
    events = np.searchsorted(cells.bounds, places, "right") - 1
    if np.array_equal(events, np.arange(len(cells.status))):
        return values
    lists: list[list[Any]] = [[] for _ in cells.status]
    for event, value in zip(events.tolist(), values, strict=True):
        lists[event].append(value)
    return [own if len(own) > 1 else own[0] if own else None for own in lists]


def _number(text: str) -> int | float | str:
    try:
        return int(text) if text.lstrip("-").isdigit() else float(text)
    except ValueError:
        return text


class Keeping(EventStream):
    """Sets those fields' values aside as it is read; `take` gives them in the same order."""

    def __init__(self, stream: EventStream, kept: Sequence[str]) -> None:
        self.name, self._stream, self._kept = stream.name, stream, kept
        self._columns: list[deque[Any]] = [deque() for _ in kept]

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        for events in self._stream.read(also_asking(request, self._kept)):
            cells, columns = split_kept(events.cells, request.fields or (), self._kept)
            for held, values in zip(self._columns, columns, strict=True):
                held.extend(values)
            yield events._replace(cells=cells)

    def take(self, count: int) -> dict[str, list[Any]]:
        held = zip(self._kept, self._columns, strict=True)
        return {name: [values.popleft() for _ in range(count)] for name, values in held}
