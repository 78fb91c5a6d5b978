"""Writes a flat table as Avro events without a Python object a field."""

from typing import Any

import numpy as np
import pyarrow as pa

from streamgrad.compiled import (
    Array,
    bits_of_float,
    float_from_bits,
    inlined,
    kernel,
    signed,
)
from streamgrad.features.values import MISSING, read_quantity
from streamgrad.formats.avro import put_long
from streamgrad.formats.avro_plan import column_name
from streamgrad.formats.cells import FLOAT, INTEGER, TEXT, TIME, Cells
from streamgrad.formats.columns import decode_columns
from streamgrad.formats.paths import FieldTree

# A field's row in the plan has the union branch of each type: ABSENT if it has none, and ALONE
# if the field is of just that type.
_TYPES = ("null", "boolean", "long", "double", "string")
_NULL, _BOOLEAN, _LONG, _DOUBLE, _STRING = range(len(_TYPES))
_ABSENT, _ALONE = -2, -1
_MOST_BYTES_A_FIELD = 12  # besides its text


class RowEncoder:
    def __init__(self, schema: Any) -> None:
        fields = schema["fields"]
        self._tree = FieldTree([column_name(field) for field in fields])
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

    def encode(self, table: pa.RecordBatch) -> list[bytes | None]:
        """None stands for a row whose values do not plainly fit their fields."""
        if any(pa.types.is_nested(kind) for kind in table.schema.types):
            return [None] * len(table)
        payloads: list[bytes | None] = []
        for cells in decode_columns(table, self._tree):
            count, text_bytes = (
                len(cells.status),
                int(cells.cells["length"][: cells.bounds[-1]].sum()),
            )
            output = np.empty(text_bytes + count * len(self._plan) * _MOST_BYTES_A_FIELD, np.uint8)
            spans = np.empty((2, count), np.int64)
            size = _encode(self._plan, cells, np.empty(len(self._plan), np.int64), output, spans)
            encoded = output[:size].tobytes()
            payloads += [
                encoded[a:b] if b >= 0 else None for a, b in zip(*spans.tolist(), strict=True)
            ]
        return payloads


@inlined
def _choose(branches: Array, data: Array, cell: Any) -> tuple[int, int]:
    """The type to write a cell as, or ABSENT, and the value in that type."""
    kind, value = cell["kind"], cell["value"]
    takes_numbers = max(branches[_BOOLEAN], branches[_LONG], branches[_DOUBLE]) != _ABSENT
    if takes_numbers:
        kind, value = read_quantity(data, kind, value, cell["length"])
        if kind == MISSING:
            return _NULL, 0
        if kind == INTEGER and branches[_LONG] != _ABSENT:
            return _LONG, value
        if kind == INTEGER and branches[_DOUBLE] != _ABSENT:
            return _DOUBLE, bits_of_float(float(value))
        if kind == INTEGER and 0 <= value <= 1:
            return _BOOLEAN, value
        if kind == FLOAT and branches[_DOUBLE] != _ABSENT:
            return _DOUBLE, value
        number = float_from_bits(value)
        if kind == FLOAT and abs(number) < 2.0**53 and number == signed(number):
            return _LONG, signed(number)
    if cell["kind"] < TEXT or (kind == TIME and takes_numbers):
        return _ABSENT, 0
    return _STRING if cell["length"] or branches[_NULL] == _ABSENT else _NULL, cell["value"]


@kernel
def _encode(plan: Array, cells: Cells, cell_of_field: Array, output: Array, spans: Array) -> int:
    position = 0
    for event in range(len(cells.status)):
        for field in range(len(plan)):
            cell_of_field[field] = -1
        for at in range(cells.bounds[event], cells.bounds[event + 1]):
            cell_of_field[cells.cells[at]["field"]] = at
        spans[0, event], fits = position, True
        for field in range(len(plan)):
            at, branches = cell_of_field[field], plan[field]
            chosen, value = (_NULL, 0) if at < 0 else _choose(branches, cells.data, cells.cells[at])
            if chosen == _ABSENT or branches[chosen] == _ABSENT:
                fits = False
                break
            if branches[chosen] != _ALONE:
                position = put_long(output, position, branches[chosen])
            if chosen == _LONG:
                position = put_long(output, position, value)
            elif chosen == _STRING:
                position = put_long(output, position, signed(cells.cells[at]["length"]))
                for source in range(value, value + cells.cells[at]["length"]):
                    output[position] = cells.data[source]
                    position += 1
            elif chosen != _NULL:
                for byte in range(8 if chosen == _DOUBLE else 1):
                    output[position] = (value >> 8 * byte) & 0xFF
                    position += 1
        spans[1, event] = position if fits else -1
    return position
