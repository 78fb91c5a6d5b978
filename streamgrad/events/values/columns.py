"""One field's first value in each event, as a number or as a time."""

import math
from typing import Any

import numpy as np

from streamgrad.events.cells import MISSING, TEXT, Cells
from streamgrad.events.reasons import OK, UNCLEAR_UNIT
from streamgrad.events.values.quantities import as_number, as_seconds, read_rare_quantity
from streamgrad.events.values.readings import Readings
from streamgrad.jit import Array, inlined, kernel

IN_ORDER = 0.9  # a trend above this


def numbers_in(readings: Readings, cells: Cells, field: int, as_times: bool = False) -> Array:
    """NaN where there is none. Times are milliseconds since 1970; a small count stays in order."""
    found = np.full(len(cells.status), np.nan)
    _read_column(readings, cells, field, as_times, found)
    return found


def trend_of(times: Array) -> float:
    """Near 1 if they rise, near -1 if they fall, and 0 if too few differ to tell."""
    times = times[times == times]
    distinct, ranks = np.unique(times, return_inverse=True)
    if len(distinct) < 3 or len(times) < 20:
        return 0.0
    rising, falling = (np.corrcoef(ranks, np.sort(ranks)[::way])[0, 1] for way in (1, -1))
    return float(rising if rising > falling else -falling)


def with_gaps_filled(times: Array, before: float) -> Array:
    """Each NaN becomes the last time that is known."""
    is_known = np.append(True, times == times)
    latest = np.maximum.accumulate(np.where(is_known, np.arange(len(is_known)), 0))
    return np.append(before, times)[latest[1:]]


@inlined
def as_millis(rule: Any, kind: int, value: int) -> float:
    number, (fault, seconds) = as_number(kind, value), as_seconds(rule, kind, value)
    while abs(number) >= 1e11:
        number /= 1000
    has_fraction = fault == UNCLEAR_UNIT or math.floor(number) == seconds
    return 1000.0 * (number if has_fraction else seconds if fault == OK else math.nan)


@kernel
def _read_column(
    readings: Readings, cells: Cells, field: int, as_times: bool, found: Array
) -> None:
    for event in range(len(found)):
        for cell in cells.cells[cells.bounds[event] : cells.bounds[event + 1]]:
            if cell["field"] == field:
                kind, value = read_rare_quantity(readings, cells.data, cell)
                if kind != MISSING and kind != TEXT:
                    found[event] = (
                        as_millis(readings.rules[field], kind, value)
                        if as_times
                        else as_number(kind, value)
                    )
                break
