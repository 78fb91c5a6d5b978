"""Writes a flat table as Avro events without a Python object a field."""

from typing import Any

import numpy as np

from streamgrad.codecs.avro.decoder import put_long
from streamgrad.codecs.avro.schemas import column_name
from streamgrad.events.cells import FLOAT, INTEGER, MISSING, NUMERAL, TEXT, TIME, Cells
from streamgrad.events.paths import FieldTree
from streamgrad.events.values.quantities import read_quantity
from streamgrad.events.values.readings import Readings, usual_readings
from streamgrad.jit import (
    Array,
    bits_of_float,
    copy_bytes,
    float_from_bits,
    inlined,
    kernel,
    signed,
    store_word,
    unsigned,
)

# A field's row in the plan has the union branch of each type: ABSENT if it has none, and ALONE
# if the field is of just that type.
_TYPES = ("null", "boolean", "long", "double", "string")
_NULL, _BOOLEAN, _LONG, _DOUBLE, _STRING = range(len(_TYPES))
_ABSENT, _ALONE = -2, -1
_MOST_BYTES_A_FIELD = 12  # besides its text


class RowEncoder:
    def __init__(self, schema: Any) -> None:
        fields = schema["fields"]
        self._output = np.empty(0, np.uint8)
        self.tree = FieldTree([column_name(field) for field in fields])
        self._readings = usual_readings(len(fields))
        self._plan = np.full((len(fields), len(_TYPES)), _ABSENT)
        for row, field in zip(self._plan, fields, strict=True):
            is_union = isinstance(field["type"], list)
            for number, branch in enumerate(field["type"] if is_union else [field["type"]]):
                row[_TYPES.index(branch)] = number if is_union else _ALONE

    @staticmethod
    def suits(schema: Any) -> bool:
        if not isinstance(schema, dict) or "fields" not in schema:
            return False
        unions = [
            f["type"] if isinstance(f["type"], list) else [f["type"]] for f in schema["fields"]
        ]
        return all(branch in _TYPES for union in unions for branch in union)

    def encode(self, cells: Cells) -> list[bytes | None]:
        """None stands for a row whose values do not plainly fit their fields."""
        count = len(cells.status)
        # Every slice of a table shares its buffer, and holds at most all of its text.
        room = len(cells.data) + count * len(self._plan) * _MOST_BYTES_A_FIELD
        self._output = self._output if len(self._output) >= room else np.empty(room, np.uint8)
        spans, places = np.empty((2, count), np.int64), np.empty(len(self._plan), np.int64)
        size = _encode(self._plan, self._readings, cells, places, self._output, spans)
        encoded = self._output[:size].tobytes()
        return [encoded[a:b] if b >= 0 else None for a, b in zip(*spans.tolist(), strict=True)]


@inlined
def _choose(branches: Array, readings: Readings, data: Array, cell: Any) -> tuple[int, int]:
    """The type to write a cell as, or ABSENT, and the value in that type."""
    kind, value = cell["kind"], cell["value"]
    takes_numbers = max(branches[_BOOLEAN], branches[_LONG], branches[_DOUBLE]) != _ABSENT
    if takes_numbers:
        kind, value = read_quantity(readings, data, cell)
        if kind == MISSING:
            return _NULL, 0
        if kind == INTEGER and branches[_LONG] != _ABSENT:
            return _LONG, value
        if kind == INTEGER and branches[_DOUBLE] != _ABSENT:
            return _DOUBLE, bits_of_float(float(value))
        if kind == INTEGER and 0 <= value <= 1:
            return _BOOLEAN, value
        number = float_from_bits(value)
        if kind == FLOAT and cell["kind"] == NUMERAL and abs(number) >= 2.0**53:
            return _ABSENT, 0  # a double might round an id
        if kind == FLOAT and branches[_DOUBLE] != _ABSENT:
            return _DOUBLE, value
        if kind == FLOAT and abs(number) < 2.0**53 and number == signed(number):
            return _LONG, signed(number)
    if cell["kind"] < TEXT or (kind == TIME and takes_numbers):
        return _ABSENT, 0
    return _STRING if cell["length"] or branches[_NULL] == _ABSENT else _NULL, cell["value"]


@inlined
def _put_field(
    output: Array, position: int, branches: Any, readings: Readings, data: Array, cell: Any
) -> int:
    """Give the position after the value, or -1 if it does not fit the field."""
    chosen, value = _choose(branches, readings, data, cell)
    if chosen == _ABSENT:
        return -1
    position = _put_branch(output, position, branches[unsigned(chosen)])
    if position < 0 or chosen == _NULL:
        return position
    if chosen == _STRING:
        position = put_long(output, position, signed(cell["length"]))
        return copy_bytes(data, value, signed(cell["length"]), output, position)
    if chosen == _LONG:
        return put_long(output, position, value)
    store_word(output, position, value)
    return position + (8 if chosen == _DOUBLE else 1)


@inlined
def _put_branch(output: Array, position: int, branch: int) -> int:
    if branch >= 0:
        output[unsigned(position)] = 2 * branch
        return position + 1
    return position if branch == _ALONE else -1


@kernel
def _encode(
    plan: Array, readings: Readings, cells: Cells, cell_of_field: Array, output: Array, spans: Array
) -> int:
    position = 0
    for event in range(len(cells.status)):
        for field in range(len(plan)):
            cell_of_field[field] = -1
        for at in range(cells.bounds[event], cells.bounds[event + 1]):
            cell_of_field[unsigned(cells.cells[unsigned(at)]["field"])] = at
        end = position
        for field in range(len(plan)):
            at, branches = cell_of_field[field], plan[field]
            if at < 0:
                end = _put_branch(output, end, branches[_NULL])
            else:
                end = _put_field(
                    output, end, branches, readings, cells.data, cells.cells[unsigned(at)]
                )
            if end < 0:
                break
        spans[0, event], spans[1, event] = position, end
        position = max(end, position)
    return position
