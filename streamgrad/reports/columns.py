"""Some fields' values in each event, and the segments that they divide the events into."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamgrad.events.cells import MISSING, TEXT, TIME, Cells
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventStream
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.quantities import as_number, read_rare_quantity
from streamgrad.events.values.readings import Readings
from streamgrad.features.naming import spelled
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, kernel

ABSENT, OTHERS = "(absent)", "(others)"
MAX_SEGMENTS = 50

_FEW_NUMBERS = 24  # such as the hours; more are put in ranges
_RANGES = 10


class Segments(NamedTuple):
    numbers: Array  # each event's
    names: list[str]


class Column(NamedTuple):
    """Of a list or a map, the first value."""

    hashes: Array  # or 0
    values: Array  # or NaN, where it is no number; a time is in seconds
    names: dict[int, str]  # of the common hashes
    is_quantity: bool
    is_time: bool

    def only(self, events: Array) -> "Column":
        return self._replace(hashes=self.hashes[events], values=self.values[events])

    def segments(self, usual: slice = slice(None)) -> Segments:
        """Numbers are cut where the `usual` events' tenths are."""
        known = self.values[usual][~np.isnan(self.values[usual])]
        if self.is_quantity and len(np.unique(known)) > (0 if self.is_time else _FEW_NUMBERS):
            return self._ranges(known)
        distinct, numbers, counts = np.unique(self.hashes, return_inverse=True, return_counts=True)
        common = distinct[np.argsort(-counts, kind="stable")[:MAX_SEGMENTS]].tolist()
        listed = [name for name in common if not name or name in self.names]
        renumbered = np.full(len(distinct), len(listed))
        renumbered[np.searchsorted(distinct, listed)] = np.arange(len(listed))
        return Segments(renumbered[numbers], [*(self.names.get(h, ABSENT) for h in listed), OTHERS])

    def _ranges(self, known: Array) -> Segments:
        cuts = np.unique(np.quantile(known, np.arange(1, _RANGES) / _RANGES, method="higher"))
        shown = [self.shown(cut) for cut in cuts.tolist()]
        names = [f"under {shown[0]}", *(f"{low} up to {high}" for low, high in pairwise(shown))]
        numbers = np.searchsorted(cuts, self.values, "right")
        numbers[np.isnan(self.values)] = len(cuts) + 1
        return Segments(numbers, [*names, f"{shown[-1]} or more", ABSENT])

    def shown(self, value: float) -> str:
        if self.is_time:
            return str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def read_columns(stream: EventStream, fields: Sequence[str], spec: Spec) -> dict[str, Column]:
    """The fields need not be the model's; those that are, are read by its rules."""
    own = spec.request()
    request = FieldRequest(
        fields=fields,
        features=len(fields),
        as_stored=own.as_stored,
        optional=[name for name in fields if name in spec.fields],
        verbatim=own.verbatim,
        row_path=own.row_path,
        date_orders={name: order for name, order in own.date_orders.items() if name in fields},
    )
    readings, parts = readings_of(fields, spec.features, spec.as_stored), []
    names: list[dict[int, str]] = [{} for _ in fields]
    has_times = np.zeros(len(fields), np.bool_)
    for events in stream.read(request):
        shape = len(fields), len(events.rows)
        hashes, places = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        values = np.full(shape, np.nan)
        _fill(readings, events.cells, hashes, values, places, has_times)
        for named, column, its_places in zip(names, hashes, places, strict=True):
            _name_common(named, column, its_places, events.cells)
        parts.append((hashes, values))
    empty = np.zeros((len(fields), 0), np.int64)
    hashes, values = (np.hstack([empty, *(part[at] for part in parts)]) for at in range(2))
    columns = {}
    for at, name in enumerate(fields):
        is_numeric = (~np.isnan(values[at])).sum() > 0.9 * np.count_nonzero(hashes[at])
        is_quantity = bool(is_numeric) and name not in spec.features.categorical
        columns[name] = Column(hashes[at], values[at], names[at], is_quantity, bool(has_times[at]))
    return columns


def _name_common(names: dict[int, str], hashes: Array, places: Array, cells: Cells) -> None:
    distinct, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: 2 * MAX_SEGMENTS]
    # Once there are many, a value that comes once in a slice is an id, and needs no name.
    common = common if len(names) < 20 * MAX_SEGMENTS else common[counts[common] > 1]
    for name, first in zip(distinct[common].tolist(), firsts[common].tolist(), strict=True):
        if name and name not in names:
            names[name] = spelled(cells.data, cells.cells[places[first]])


@kernel
def _fill(
    readings: Readings, cells: Cells, hashes: Array, values: Array, places: Array, has_times: Array
) -> None:
    for event in range(len(cells.status)):
        for at in range(cells.bounds[event], cells.bounds[event + 1]):
            cell = cells.cells[at]
            field = cell["field"]
            present, name = read_rare_category(readings, cells.data, cell)
            if present and not hashes[field, event]:
                hashes[field, event], places[field, event] = name, at
                kind, value = read_rare_quantity(readings, cells.data, cell)
                has_times[field] |= kind == TIME
                if kind != MISSING and kind != TEXT:
                    values[field, event] = value / 1e6 if kind == TIME else as_number(kind, value)
