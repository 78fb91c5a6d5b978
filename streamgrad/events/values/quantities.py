"""What a cell means as a number, a time or a truth value, whatever format it came from."""

import math
from functools import cache
from typing import Any

from streamgrad.events import reasons
from streamgrad.events.cells import FLOAT, INTEGER, MISSING, TEXT, TIME, text_cells
from streamgrad.events.text import trimmed
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.numerals import NOT_PARSED, parse_number
from streamgrad.events.values.readings import Readings, usual_readings
from streamgrad.events.values.times import (
    EITHER_ORDER,
    MICROS_A_SECOND,
    NO_TIME,
    compact_time,
    parse_duration,
    parse_time,
)
from streamgrad.events.values.vocabulary import OTHER_WORD, SURE_TRUTH, look_up_word
from streamgrad.jit import (
    Array,
    bits_of_float,
    float_from_bits,
    inlined,
    kernel,
    signed,
    subroutine,
    unsigned,
)

_MAX_SECONDS = 1e30
_FEW_UNITS = 100_000  # as seconds, the first days of 1970; far more likely a count of days


@subroutine
def _read_other_quantity(readings: Readings, data: Array, cell: Any) -> tuple[int, int]:
    rule = readings.rules[cell["field"]]
    start, length = trimmed(data, cell["value"], signed(cell["length"]))
    if not length:
        return MISSING, 0
    kind, value = parse_number(data, start, start + length)
    if kind != NOT_PARSED:
        return kind, value
    meaning, truth = look_up_word(data, start, length)
    if meaning != OTHER_WORD:
        return (INTEGER, truth) if meaning >= SURE_TRUTH else (MISSING, 0)
    micros = parse_time(data, start, start + length, signed(rule["order"]))
    if micros > EITHER_ORDER:
        return TIME, micros
    took = NO_TIME if rule["as_stored"] else parse_duration(data, start, start + length)
    if took != NO_TIME:
        return FLOAT, bits_of_float(took / MICROS_A_SECOND)
    return TEXT if read_rare_category(readings, data, cell)[0] else MISSING, micros


@inlined
def read_quantity(readings: Readings, data: Array, cell: Any) -> tuple[int, int]:
    """A cell as INTEGER, FLOAT, TIME or MISSING, with its value; TEXT if it is none of them."""
    kind, value = signed(cell["kind"]), cell["value"]
    has_marker = readings.rules[unsigned(cell["field"])]["has_number_marker"]
    if has_marker and not read_rare_category(readings, data, cell)[0]:
        return MISSING, 0
    if kind >= TEXT:
        kind, value = parse_number(data, value, value + cell["length"])
        if kind == NOT_PARSED:
            kind, value = _read_other_quantity(readings, data, cell)
    if kind == FLOAT and not math.isfinite(float_from_bits(value)):
        return MISSING, 0
    return kind, value


@subroutine
def read_rare_quantity(readings: Readings, data: Array, cell: Any) -> tuple[int, int]:
    """`read_quantity`, for callers that need not have it inlined."""
    return read_quantity(readings, data, cell)


@inlined
def as_number(kind: int, value: int) -> float:
    """A quantity as a float; a time counts in seconds."""
    if kind == FLOAT:
        return float_from_bits(value)  # type: ignore[no-any-return]
    return value / MICROS_A_SECOND if kind == TIME else float(value)


@subroutine
def as_seconds(rule: Any, kind: int, value: int) -> tuple[int, int]:
    """Why a quantity that is not missing is no time, or OK; and its seconds since 1970."""
    number = as_number(kind, value)
    if kind == TEXT or abs(number) > _MAX_SECONDS:
        return reasons.UNCLEAR_DATE if value == EITHER_ORDER else reasons.NOT_A_TIME, 0
    if kind == TIME:
        return reasons.OK, math.floor(number)
    if rule["micros_a_unit"]:
        seconds = (number - rule["days_to_1970"]) * rule["micros_a_unit"] / MICROS_A_SECOND
        # A fraction of a day is seldom written with all the digits of its second.
        seconds += 0.5 * (rule["micros_a_unit"] > MICROS_A_SECOND)
        return (reasons.OK, math.floor(seconds)) if abs(seconds) < 1e12 else (reasons.NOT_A_TIME, 0)
    if not rule["as_stored"]:
        if 0 < abs(number) < _FEW_UNITS:
            return reasons.UNCLEAR_UNIT, 0
        is_whole = 0 < number < 1e15 and number == math.floor(number)
        micros = compact_time(int(number)) if is_whole else NO_TIME
        if micros != NO_TIME:
            return reasons.OK, micros // MICROS_A_SECOND
    while abs(number) >= 1e11:  # its size tells its unit, down to nanoseconds
        number /= 1000
    return reasons.OK, math.floor(number)


@inlined
def read_truth(readings: Readings, data: Array, cell: Any) -> float:
    """1 or 0 for the label pairs that need no naming, -1 for any other value, NaN for none."""
    kind, value = read_quantity(readings, data, cell)
    number = as_number(kind, value) if kind == INTEGER or kind == FLOAT else math.nan
    truth = 1.0 if number == 1 else 0.0 if number == 0 or number == -1 else -1.0
    return math.nan if kind == MISSING else truth


@kernel
def _read_first(readings: Readings, data: Array, cells: Array) -> tuple[int, int, float, int]:
    kind, value = read_rare_quantity(readings, data, cells[0])
    rule = readings.rules[cells[0]["field"]]
    return kind, value, as_number(kind, value), as_seconds(rule, kind, value)[1]


def seconds_of(readings: Readings, data: Array, cells: Array) -> int:
    """Of the first cell, or 0 if it is no time."""
    return _read_first(readings, data, cells)[3]


def read_text_quantity(text: str) -> tuple[int, int, float]:
    """`read_quantity` for text from the config, and the quantity as a float."""
    return _read_first(_usual(), *text_cells(0, [text]))[:3]


def quantity_of(text: str) -> int | float | str | None:
    """The number that text stands for, None if it means "missing", or else the text itself.

    >>> quantity_of(" 12"), quantity_of("yes"), quantity_of("NA"), quantity_of("twelve")
    (12, 1, None, 'twelve')
    """
    kind, value, number = read_text_quantity(text)
    return {INTEGER: value, FLOAT: number, MISSING: None}.get(kind, text)


@cache
def _usual() -> Readings:
    return usual_readings(1)


def micros_of(text: str) -> int:
    """The time that text stands for, since 1970. Raises ValueError."""
    kind, value, number, seconds = _read_first(_usual(), *text_cells(0, [text]))
    if kind == TIME:
        return value
    if kind not in (INTEGER, FLOAT) or (number and not seconds):
        raise ValueError("it is no time")
    units = (per for per in (1, 10**3, 10**6, 10**9) if number // per == seconds)
    exact = value if kind == INTEGER else number
    return next((int(exact * MICROS_A_SECOND // per) for per in units), seconds * MICROS_A_SECOND)
