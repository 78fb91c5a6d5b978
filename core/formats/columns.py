"""Turns Arrow columns into cells, or into Python values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamgrad.compiled import Array, inlined, kernel, load_word, unsigned
from streamgrad.formats.cells import (
    CELL,
    CELLS_A_SLICE,
    FLOAT,
    INTEGER,
    NUMERAL,
    PADDING,
    TEXT,
    TIME,
    Cells,
    encode_json,
    put_cell,
)
from streamgrad.formats.json_events import JsonDecoder
from streamgrad.formats.paths import NO_FIELD, FieldTree, Place

_ROWS_A_TILE = 16

# Where Arrow's buffers for a column lie in the joined bytes; `validity` is -1 without nulls.
_COLUMN = np.dtype(
    [(name, "i8") for name in ["field", "key", "kind", "first", "validity", "values", "text"]]
)
_STORAGE = {
    INTEGER: pa.int64(),
    FLOAT: pa.float64(),
    TIME: pa.timestamp("us"),
    TEXT: pa.string(),
    NUMERAL: pa.string(),
}


def decode_columns(table: pa.RecordBatch, tree: FieldTree) -> Iterator[Cells]:
    """The table's rows as cells, a slice at a time."""
    columns = list(_leaves(table.schema.names, table.columns, tree, Place()))
    if any(pa.types.is_nested(column.type) for _, column in columns):
        events = table.to_pylist(maps_as_pydicts="lossy")
        yield JsonDecoder(tree).decode(encode_json(events))
        return
    joined, layout = _join(columns)
    data = np.frombuffer(joined, np.uint8)
    rows_a_slice = CELLS_A_SLICE // max(len(layout), 1) + 1
    for start in range(0, len(table), rows_a_slice):
        count = min(rows_a_slice, len(table) - start)
        cells, bounds = np.empty(count * len(layout), CELL), np.empty(count + 1, np.int64)
        _transpose(layout, data, start, cells, bounds)
        yield Cells(data, cells, bounds, np.zeros(count, np.uint8))


def python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """A batch as dicts. Nanoseconds are dropped, since pyarrow would import pandas for them."""
    columns = [column.cast(_in_microseconds(column.type), safe=False) for column in batch.columns]
    rows: list[dict[str, Any]] = pa.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist(
        maps_as_pydicts="lossy"
    )
    return rows


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_in_microseconds(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(kind.key_type, _in_microseconds(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_in_microseconds(kind.value_type))
    return kind


def _leaves(
    names: list[str], columns: list[pa.Array], tree: FieldTree, parent: Place
) -> Iterator[tuple[Place, pa.Array]]:
    for name, column in zip(names, columns, strict=True):
        place = tree.step(parent, name)
        if place.wanted and pa.types.is_struct(column.type):
            yield from _leaves(column.type.names, column.flatten(), tree, place)
        elif place.field != NO_FIELD or (place.wanted and pa.types.is_nested(column.type)):
            yield place, column


def _kind(column_type: pa.DataType) -> int:
    if pa.types.is_decimal(column_type) or column_type == pa.uint64():
        return NUMERAL  # by way of their digits, which loses nothing
    if pa.types.is_integer(column_type) or pa.types.is_boolean(column_type):
        return INTEGER
    if pa.types.is_duration(column_type):
        return INTEGER
    if pa.types.is_floating(column_type):
        return FLOAT
    return TIME if pa.types.is_timestamp(column_type) or pa.types.is_date(column_type) else TEXT


def _join(columns: list[tuple[Place, pa.Array]]) -> tuple[bytearray, Array]:
    buffers: list[pa.Buffer] = []
    layout, size = [], 0
    for place, column in columns:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind = _kind(column.type)
        if column.type != _STORAGE[kind]:
            column = column.cast(_STORAGE[kind], safe=False)
        starts = [-1, -1, -1]
        for number, buffer in enumerate(column.buffers()):
            if buffer is not None and (number or column.null_count):
                starts[number] = size
                buffers.append(buffer)
                size += buffer.size
        layout.append((place.field, place.key, kind, column.offset, *starts))
    return bytearray().join([*buffers, PADDING]), np.array(layout, _COLUMN)


@inlined
def _is_null(data: Array, validity: int, row: int) -> bool:
    return validity >= 0 and not data[validity + (row >> 3)] >> (row & 7) & 1


@kernel
def _transpose(layout: Array, data: Array, start: int, cells: Array, bounds: Array) -> None:
    """A column of a few rows at a time: reads are in order, and writes stay in the cache."""
    count, events = 0, len(bounds) - 1
    for first in range(0, events, _ROWS_A_TILE):
        stop = min(first + _ROWS_A_TILE, events)
        # `bounds[event + 1]` holds an event's size, then its next free cell, and at last its end.
        for event in range(first, stop):
            bounds[event + 1] = len(layout)
        for column in layout:
            for event in range(first, stop if column["validity"] >= 0 else first):
                bounds[event + 1] -= _is_null(
                    data, column["validity"], column["first"] + start + event
                )
        for event in range(first, stop):
            bounds[event + 1], count = count, count + bounds[event + 1]
        for column in layout:
            _put_column(column, data, column["first"] + start, first, stop, cells, bounds)
    bounds[0] = 0


@inlined
def _put_column(
    column: Any, data: Array, row_zero: int, first: int, stop: int, cells: Array, bounds: Array
) -> None:
    field, key, kind = column["field"], column["key"], column["kind"]
    validity, values, text = column["validity"], column["values"], column["text"]
    for event in range(first, stop):
        row, cursor = row_zero + event, unsigned(event + 1)
        if _is_null(data, validity, row):
            continue
        if kind >= TEXT:
            offsets = load_word(data, values + 4 * row)
            value, length = text + (offsets & 0xFFFFFFFF), (offsets >> 32) - (offsets & 0xFFFFFFFF)
        else:
            value, length = load_word(data, values + 8 * row), 0
        put_cell(cells, unsigned(bounds[cursor]), field, key, kind, value, length)
        bounds[cursor] += 1
