"""Runs an expression's steps on one event's cells. NaN stands for a missing value."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamgrad.events import reasons
from streamgrad.events.cells import FLOAT, INTEGER, MISSING, TEXT, TIME, put_cell
from streamgrad.events.text import trimmed
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.columns import as_millis
from streamgrad.events.values.quantities import as_number, read_rare_quantity
from streamgrad.events.values.readings import Readings
from streamgrad.events.values.times import EITHER_ORDER
from streamgrad.features.computed import steps as ops
from streamgrad.features.computed.zones import local_seconds
from streamgrad.jit import Array, bits_of_float, inlined, signed, subroutine, unsigned

NO_CELL = -1
OPERAND = np.dtype([("number", "f8"), ("is_time", "i8")])
_LATEST_S = 9e12  # that a cell can hold as a time


class Event(NamedTuple):
    """The one in hand. Computed cells go after its own."""

    readings: Readings
    data: Array
    cells: Array
    firsts: Array  # by field: its first cell


@inlined
def load(event: Event, field: int, as_time: bool) -> tuple[int, float, bool]:
    """Why the field is no number, or OK; the number, in seconds for a time; and if it is one."""
    if event.firsts[unsigned(field)] == NO_CELL:
        return reasons.OK, math.nan, False
    cell = event.cells[unsigned(event.firsts[unsigned(field)])]
    kind, value = read_rare_quantity(event.readings, event.data, cell)
    if kind == MISSING:
        return reasons.OK, math.nan, False
    if kind == TEXT:
        fault = reasons.NOT_A_TIME if as_time else reasons.NOT_A_NUMBER
        return reasons.UNCLEAR_DATE if value == EITHER_ORDER else fault, math.nan, False
    if as_time and kind != TIME:
        return reasons.OK, as_millis(event.readings.rules[field], kind, value) / 1000, True
    return reasons.OK, as_number(kind, value), kind == TIME


@inlined
def category(event: Event, field: int) -> tuple[bool, int]:
    if event.firsts[unsigned(field)] == NO_CELL:
        return False, 0
    cell = event.cells[unsigned(event.firsts[unsigned(field)])]
    return read_rare_category(event.readings, event.data, cell)


@inlined
def store(event: Event, count: int, field: int, number: float, is_time: bool) -> int:
    """Give the new count of cells."""
    if not abs(number) < (_LATEST_S if is_time else math.inf):
        return count
    if is_time:
        put_cell(event.cells, count, field, 0, TIME, round(number * 1e6), 0)
    else:
        put_cell(event.cells, count, field, 0, FLOAT, bits_of_float(number), 0)
    event.firsts[field] = count
    return count + 1


@subroutine
def _length(event: Event, count: int, field: int, counter: int) -> float:
    if event.firsts[counter] != NO_CELL:
        items = 0
        for cell in event.cells[event.firsts[counter] : count]:
            items += cell["value"] if cell["field"] == counter else 0
        return float(items)
    if not category(event, field)[0]:
        return math.nan
    cell, characters = event.cells[event.firsts[field]], 0
    if cell["kind"] == INTEGER:  # as many as a CSV file would have
        rest, characters = abs(cell["value"]), 1 + (cell["value"] < 0)
        while rest >= 10:
            rest, characters = rest // 10, characters + 1
    elif cell["kind"] >= TEXT:
        start, length = trimmed(event.data, cell["value"], signed(cell["length"]))
        for byte in event.data[start : start + length]:
            characters += byte & 0xC0 != 0x80
    return float(characters) if characters else math.nan


@inlined
def _are_same(event: Event, field: int, other: int) -> float:
    has_first, first = category(event, field)
    if not (has_first and category(event, other)[0]):
        return math.nan
    cell = event.cells[event.firsts[other]]
    cell["field"] = field
    second = category(event, other)[1]
    cell["field"] = other
    return 1.0 * (first == second)


@inlined
def _as_seconds(number: float) -> float:
    """Of a time since 1970, whose size tells its unit."""
    while 1e11 <= abs(number) < 1e30:
        number /= 1000
    return number


@inlined
def _unary(step: Any, zones: Array, a: float) -> float:
    op = step["op"]
    if op == ops.HOUR or op == ops.WEEKDAY:
        local = local_seconds(zones, signed(step["field"]), step["other"], _as_seconds(a))
        return local // 3600 % 24 if op == ops.HOUR else (local // 86_400 + 3) % 7
    if op == ops.LOG or op == ops.SQRT:
        if a <= 0:
            return 0.0 if a == 0 and op == ops.SQRT else math.nan
        return math.log(a) if op == ops.LOG else math.sqrt(a)
    if op == ops.NOT:
        return 1.0 * (a == 0)
    return -a if op == ops.NEGATE else abs(a) if op == ops.ABS else float(np.floor(a))


@inlined
def _binary(op: int, a: float, b: float) -> float:
    if op == ops.ADD or op == ops.SUBTRACT:
        return a + b if op == ops.ADD else a - b
    if b == 0 and (op == ops.DIVIDE or op == ops.REMAINDER):
        return math.nan
    if op == ops.MULTIPLY or op == ops.DIVIDE:
        return a * b if op == ops.MULTIPLY else a / b
    if op == ops.MIN or op == ops.MAX:
        return min(a, b) if op == ops.MIN else max(a, b)
    if op == ops.AND or op == ops.OR:
        return 1.0 * ((a != 0 and b != 0) if op == ops.AND else (a != 0 or b != 0))
    if op == ops.REMAINDER:
        return a % b
    return 1.0 * (a < b if op == ops.LESS else a <= b if op == ops.AT_MOST else a == b)


@subroutine
def run_steps(
    steps: Array, zones: Array, stack: Array, event: Event, count: int
) -> tuple[int, int]:
    """Give OK and the new count of cells; or a reason, and the field to blame."""
    top = -1
    for step in steps:
        op, field, number, is_time = step["op"], signed(step["field"]), step["number"], False
        if op <= ops.ARE_SAME:
            top += 1
            if op == ops.LOAD or op == ops.LOAD_TIME:
                fault, number, is_time = load(event, field, op == ops.LOAD_TIME)
                if fault != reasons.OK:
                    return fault, field
            elif op == ops.LENGTH:
                number = _length(event, count, field, step["other"])
            elif op == ops.IS_CATEGORY:
                present, name = category(event, field)
                number = 1.0 * (name == step["other"]) if present else math.nan
            elif op == ops.ARE_SAME:
                number = _are_same(event, field, step["other"])
        elif op == ops.STORE:
            count = store(event, count, field, stack[top]["number"], stack[top]["is_time"] != 0)
            top -= 1
            continue
        elif op <= ops.WEEKDAY:
            a = stack[top]["number"]
            number = _unary(step, zones, a) if a == a else a
        else:
            top -= 1
            a, b = stack[top]["number"], stack[top + 1]["number"]
            times = stack[top]["is_time"] + stack[top + 1]["is_time"]
            if times and op >= ops.SUBTRACT:
                a, b = _as_seconds(a), _as_seconds(b)
            number = _binary(op, a, b) if a == a and b == b else math.nan
            is_time = times > 0 and (op == ops.MIN or op == ops.MAX)
            # A time less a span is a time, and less another time it is a span.
            is_time |= times == 1 and (op == ops.ADD or (op == ops.SUBTRACT and number > abs(b)))
        stack[top]["number"] = number if abs(number) < math.inf else math.nan
        stack[top]["is_time"] = is_time
    return reasons.OK, count
