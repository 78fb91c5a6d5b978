"""Tells whether rows are sorted by something other than their time."""

import math
import re
from collections import Counter

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.spool import select
from streamgrad.events.values.categories import read_categories
from streamgrad.events.values.columns import IN_ORDER, numbers_in, trend_of
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

_MOST_BREAKS = 20  # as in so many sorted files, one after the other
_SURE = 10  # times as many breaks would come by chance
_MOST_GROUPS = 200_000
_ROWS_A_GROUP = 10  # at least, on average
_MOST_TIMES = 2000
_CLOCK_NAME = re.compile(
    r"(?:^|[^a-z])(?:time|timestamp|ts|date|dt|year|month|week|day|hour|minute|step|period|epoch)s?(?:$|[^a-z])"
)


class _Column:
    """A field stays in the running while its values rise, fall, or come group by group."""

    def __init__(self) -> None:
        self.rises = self.falls = self.changes = self.values = 0
        self.groups: Counter[int] | None = Counter()
        self._last_number, self._last_name = math.nan, 0

    @property
    def is_monotonic(self) -> bool:
        return (
            min(self.rises, self.falls) <= _MOST_BREAKS
            and self.rises + self.falls >= self.changes / 2
        )

    @property
    def is_sorted(self) -> bool:
        if self.is_monotonic and max(self.rises, self.falls) > _SURE * (
            min(self.rises, self.falls) + 3
        ):
            return True
        if not self.groups or self.values < _ROWS_A_GROUP * len(self.groups):
            return False
        by_chance = self.values - sum(count**2 for count in self.groups.values()) / self.values
        return by_chance > _SURE * (self.changes + 1)

    def observe(self, numbers: Array, names: Array) -> None:
        numbers = np.append(self._last_number, numbers[numbers == numbers])
        steps, self._last_number = np.diff(numbers), numbers[-1]
        self.rises, self.falls = self.rises + (steps > 0).sum(), self.falls + (steps < 0).sum()
        if len(names := names[names != 0]):
            self.changes += int((np.diff(names, prepend=self._last_name or names[0]) != 0).sum())
            self.values, self._last_name = self.values + len(names), names[-1]
        if self.groups is not None:
            self.groups.update(dict(zip(*np.unique(names, return_counts=True), strict=True)))
            is_scattered = (
                self.changes > _MOST_BREAKS * len(self.groups)
                or self.changes > 100 + self.values / _ROWS_A_GROUP
            )
            self.groups = None if is_scattered or len(self.groups) > _MOST_GROUPS else self.groups


class Sortedness:
    def __init__(self, spec: Spec) -> None:
        self._fields, self._readings = spec.fields, spec.readings()
        watched = {spec.label.field, *spec.features.fields} - {
            *spec.time_fields,
            *spec.features.text,
        }
        self._columns = {at: _Column() for at, name in enumerate(spec.fields) if name in watched}
        self._times = {spec.fields.index(name): np.empty(0) for name in spec.time_fields}
        self._label, self._rows, self._stride = spec.fields.index(spec.label.field), 0, 1

    @property
    def is_possible(self) -> bool:
        return bool(self._columns) or min(self._trends().values(), default=0) < 0

    @property
    def sorted_by(self) -> str | None:
        """Time order is the right one to learn in, and so is that of a field named as a time."""
        trends = self._trends()
        if max(trends.values(), default=0) > IN_ORDER and not self._is_sorted(self._label):
            return None
        found = sorted(
            filter(self._is_sorted, self._columns), key=lambda at: self._columns[at].changes
        )
        if self._label in found:
            return self._fields[self._label]
        for at in found:
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self._fields[at]).lower()
            column = self._columns[at]
            is_outermost = at == found[0] or column.falls <= 1
            if _CLOCK_NAME.search(name) and column.rises > column.falls and is_outermost:
                return None
        found += [at for at, trend in trends.items() if trend < -IN_ORDER]
        return self._fields[found[0]] if found else None

    def observe(self, cells: Cells) -> None:
        if self._columns:
            self._observe_columns(cells)
        sampled = np.arange(-self._rows % self._stride, len(cells.status), self._stride)
        self._rows += len(cells.status)
        chosen = select(cells, sampled) if self._times else cells
        for field, times in self._times.items():
            self._times[field] = np.append(times, numbers_in(self._readings, chosen, field, True))
        if self._rows > self._stride * _MOST_TIMES:
            self._times, self._stride = (
                {at: times[::2] for at, times in self._times.items()},
                2 * self._stride,
            )

    def _observe_columns(self, cells: Cells) -> None:
        used = cells.cells[cells.bounds[0] : cells.bounds[-1]]
        fields = used["field"].copy()
        for field, column in list(self._columns.items()):
            own = used[fields == field]
            read_categories(self._readings, cells.data, own, names := np.empty(len(own), np.int64))
            alone = Cells(cells.data, own, np.arange(len(own) + 1), np.zeros(len(own), np.uint8))
            column.observe(numbers_in(self._readings, alone, field), names)
            if column.groups is None and not column.is_monotonic:
                del self._columns[field]

    def _is_sorted(self, field: int) -> bool:
        return field in self._columns and self._columns[field].is_sorted

    def _trends(self) -> dict[int, float]:
        return {field: trend_of(times) for field, times in self._times.items()}
