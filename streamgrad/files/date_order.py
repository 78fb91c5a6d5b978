"""Settles whether a file's dates, such as 01/02/2024, start with the day or the month."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.cells import TEXT, TIME, Cells, text_cells
from streamgrad.events.text import trimmed
from streamgrad.events.values.numerals import is_digit
from streamgrad.events.values.times import (
    DAY_FIRST,
    EITHER_ORDER,
    MONTH_FIRST,
    NO_TIME,
    ORDERS,
    parse_time,
)
from streamgrad.jit import Array, kernel, signed

HOW_TO_SET = 'date_order = "dmy" or "mdy" under [files] (or --date-order)'


def read_both_ways(data: Array, starts: Array, lengths: Array) -> Array:
    """Each text as a time, by order: what it is with none given, day first and month first."""
    times = np.empty((len(ORDERS), len(starts)), np.int64)
    _read_all(data, starts.astype(np.int64), lengths.astype(np.int64), times)
    return times


def read_texts_both_ways(texts: Sequence[str]) -> Array:
    """
    >>> times = read_texts_both_ways(["1/31/2024 2:05 PM", "01/02/2024"]).astype("datetime64[us]")
    >>> print(times[0, 0], times[DAY_FIRST, 1], times[MONTH_FIRST, 1])
    2024-01-31T14:05:00.000000 2024-02-01T00:00:00.000000 2024-01-02T00:00:00.000000
    """
    data, cells = text_cells(0, texts)
    return read_both_ways(data, cells["value"], cells["length"])


def order_shown(times: Array) -> str | None:
    """The order that more of the dates fit, given what `read_both_ways` made of them."""
    lead = int((times[DAY_FIRST] != NO_TIME).sum() - (times[MONTH_FIRST] != NO_TIME).sum())
    return None if not lead else "dmy" if lead > 0 else "mdy"


class DateColumn:
    """The order is the one `given`, or that which the values show, or else the `usual` one."""

    def __init__(self, given: str | None, usual: str | None) -> None:
        self._order, self._usual = given, usual

    def take_evidence(self, times: Array) -> None:
        self._order = self._order or order_shown(times)

    def read(self, times: Array, describe: Callable[[int], str]) -> Array:
        """The times of the values that depend on the order, and NO_TIME for the others."""
        self.take_evidence(times)
        order = self._order or self._usual
        chosen, depends = times[ORDERS[order]], times[DAY_FIRST] != times[MONTH_FIRST]
        for at in np.flatnonzero(depends & (chosen <= EITHER_ORDER))[:1].tolist():
            cause = (
                f'does not fit the order "{order}"; write all dates one way, or set'
                if order
                else "may start with the day or the month; set"
            )
            raise DataError(f"{describe(at)} {cause} {HOW_TO_SET}")
        return np.where(depends, chosen, NO_TIME)


class DateCells:
    """Does for one file's cells what its reader does for the columns of a delimited file."""

    def __init__(
        self, fields: Sequence[str], usual_orders: Mapping[str, str | None], given: str | None
    ) -> None:
        self._fields = fields
        self._is_time = np.array([field in usual_orders for field in fields])
        self._columns = {fields.index(f): DateColumn(given, o) for f, o in usual_orders.items()}

    def settle(self, slices: Sequence[Cells], place: Callable[[int], str]) -> None:
        """Turn the dates that depend on the order into times, in place."""
        found = [_candidates(cells, self._is_time) for cells in slices] if self._columns else []
        for field, column in self._columns.items() if any(map(len, found)) else ():
            chosen = [
                at[c.cells["field"][at] == field] for c, at in zip(slices, found, strict=True)
            ]
            times = [
                read_both_ways(cells.data, cells.cells["value"][at], cells.cells["length"][at])
                for cells, at in zip(slices, chosen, strict=True)
            ]
            column.take_evidence(np.hstack(times))
            first_row = 0
            for cells, at, of_slice in zip(slices, chosen, times, strict=True):
                micros = column.read(of_slice, partial(self._describe, cells, at, place, first_row))
                settled = at[micros != NO_TIME]
                cells.cells["value"][settled] = micros[micros != NO_TIME]
                cells.cells["kind"][settled] = TIME
                first_row += len(cells.status)

    def _describe(
        self, cells: Cells, at: Array, place: Callable[[int], str], first_row: int, number: int
    ) -> str:
        start, _, length, field, _ = cells.cells[at[number]].item()
        row = first_row + int(np.searchsorted(cells.bounds, at[number], side="right")) - 1
        text = cells.data[start : start + length].tobytes().decode(errors="replace")
        return f'{place(row)}, field "{self._fields[field]}": "{text}"'


def _candidates(cells: Cells, is_time: Array) -> Array:
    found = np.empty(cells.bounds[-1], np.int64)
    return found[: _find_candidates(cells, is_time, found)]


@kernel
def _find_candidates(cells: Cells, is_time: Array, found: Array) -> int:
    """The cells of time fields whose text does not start with a year."""
    count = 0
    for at in range(cells.bounds[-1]):
        cell = cells.cells[at]
        if is_time[cell["field"]] and cell["kind"] == TEXT and cell["length"] >= 6:
            found[count] = at
            count += not (
                is_digit(cells.data[cell["value"] + 1]) and is_digit(cells.data[cell["value"] + 2])
            )
    return count


@kernel
def _read_all(data: Array, starts: Array, lengths: Array, times: Array) -> None:
    for at in range(len(starts)):
        start, length = trimmed(data, starts[at], lengths[at])
        for order in range(len(times)):
            times[order, at] = parse_time(data, start, start + length, signed(order))
