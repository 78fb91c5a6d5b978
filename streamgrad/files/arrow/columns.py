"""Turns Arrow columns into cells, or into Python values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.codecs.json.names import explain_names, misspelt_field
from streamgrad.errors import DataError
from streamgrad.events.cells import (
    CELL,
    CELLS_A_SLICE,
    FLOAT,
    INTEGER,
    NUMERAL,
    PADDING,
    TEXT,
    TIME,
    Cells,
    put_cell,
)
from streamgrad.events.paths import NO_FIELD, FieldTree, Place, flat_name
from streamgrad.events.values.binary import UUID_BYTES, spelled_out
from streamgrad.jit import Array, inlined, kernel, load_word, unsigned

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
    UUID_BYTES: pa.string(),
}
_UNITS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def decode_columns(table: pa.RecordBatch, tree: FieldTree) -> Iterator[Cells]:
    """The table's rows as cells, a slice at a time."""
    columns = list(_leaves(table.schema.names, table.columns, tree, tree.root(table.schema.names)))
    if any(pa.types.is_nested(column.type) for _, column in columns):
        yield JsonDecoder(tree).decode(encode_json(python_rows(table)))
        return
    joined, layout = _join(columns, tree.as_stored)
    data = np.frombuffer(joined, np.uint8)
    rows_a_slice = CELLS_A_SLICE // max(len(layout), 1) + 1
    for start in range(0, len(table), rows_a_slice):
        count = min(rows_a_slice, len(table) - start)
        cells, bounds = np.empty(count * len(layout), CELL), np.empty(count + 1, np.int64)
        _transpose(layout, data, start, cells, bounds)
        decoded = Cells(data, cells, bounds, np.zeros(count, np.uint8))
        yield spelled_out(decoded) if UUID_BYTES in layout["kind"] else decoded


def require_columns(schema: pa.Schema, tree: FieldTree) -> None:
    """As of an event: a table must have some of the features, and misspell none."""
    paths = [path for field in schema for path, _ in paths_of_type(field.name, field.type)]
    row_path = tree.root(schema.names).path or None
    fields = [flat_name(field, row_path) for field in tree.fields[: tree.features]]
    tops = {name.split(".")[0] for name in schema.names}
    if misspelt_field(fields, paths) or tops.isdisjoint(field.split(".")[0] for field in fields):
        raise DataError(explain_names(tree, paths, "the table"))


def paths_of_type(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    while pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind):
        kind = kind.value_type
    yield path, kind
    if pa.types.is_struct(kind):
        for field in kind:
            yield from paths_of_type(f"{path}.{field.name}", field.type)


def python_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    """A batch as dicts. Bytes that are text become text, as they are to the other decoders."""
    columns = list(map(_for_python, batch.columns))
    rows: list[dict[str, Any]] = pa.RecordBatch.from_arrays(columns, batch.schema.names).to_pylist(
        maps_as_pydicts="lossy"
    )
    return rows


def _for_python(column: pa.Array) -> pa.Array:
    plain = column.cast(_plain_type(column.type, pa.large_string()), safe=False)
    try:
        plain.validate(full=True)
    except pa.ArrowInvalid:
        return column.cast(_plain_type(column.type, pa.large_binary()), safe=False)
    return plain


def _plain_type(kind: pa.DataType, for_bytes: pa.DataType) -> pa.DataType:
    """Nanoseconds are dropped, since pyarrow would import pandas for them."""
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    if pa.types.is_time64(kind):
        return pa.time64("us")
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return for_bytes
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type, for_bytes)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain_type(field.type, for_bytes)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(*(_plain_type(part, for_bytes) for part in (kind.key_type, kind.item_type)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_plain_type(kind.value_type, for_bytes))
    return kind


def _leaves(
    names: list[str], columns: list[pa.Array], tree: FieldTree, parent: Place
) -> Iterator[tuple[Place, pa.Array]]:
    for name, column in zip(names, columns, strict=True):
        place = tree.step(parent, name)
        if place.is_read and pa.types.is_struct(column.type):
            yield from _leaves(column.type.names, column.flatten(), tree, place)
        elif place.field != NO_FIELD or (place.is_read and pa.types.is_nested(column.type)):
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


def _by_meaning(column: pa.Array) -> pa.Array:
    """A time of day as a time, and a duration in seconds."""
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"), safe=False).view(_STORAGE[TIME])
    if pa.types.is_duration(column.type):
        counts = column.view(pa.int64()).cast(pa.float64(), safe=False)
        validity, values = counts.buffers()
        seconds = np.frombuffer(values, np.float64) / _UNITS_A_SECOND[column.type.unit]
        buffers = [validity, pa.py_buffer(seconds)]
        return pa.Array.from_buffers(counts.type, len(counts), buffers, offset=counts.offset)
    return column


def _join(columns: list[tuple[Place, pa.Array]], as_stored: bool) -> tuple[bytearray, Array]:
    buffers: list[pa.Buffer] = []
    layout, size = [], 0
    for place, column in columns:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        is_uuid = column.type == pa.uuid() and not as_stored
        column = column if as_stored else _by_meaning(column)
        kind = UUID_BYTES if is_uuid else _kind(column.type)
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
