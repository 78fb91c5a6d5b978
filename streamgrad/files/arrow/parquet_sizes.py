"""Keeps Parquet's batches small, though a file may unpack to thousands of times its size."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamgrad.errors import DataError
from streamgrad.files.opening import MAX_ROW_BYTES

BATCH_ROWS = 8192
_BATCH_BYTES = 32 << 20
_MAX_CHUNK_BYTES, _MAX_RATIO = 256 << 20, 1000  # both, for a column of one row group
_BYTES_A_VALUE = 16
_LONG_TEXT_BYTES = _BATCH_BYTES // BATCH_ROWS


def plan_batches(
    name: str, metadata: pq.FileMetaData, columns: Sequence[str]
) -> tuple[int, list[str]]:
    """The rows a batch, and the columns of text to leave in their dictionaries until it is cut."""
    row_bytes, coded = 1.0, set()
    prefixes = tuple(f"{column}." for column in columns)
    paths = (metadata.schema.column(at).path for at in range(metadata.num_columns))
    read = [at for at, path in enumerate(paths) if f"{path}.".startswith(prefixes)]
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size = 0
        for chunk in map(group.column, read):
            unpacked = chunk.total_uncompressed_size
            if unpacked > max(_MAX_CHUNK_BYTES, _MAX_RATIO * chunk.total_compressed_size):
                raise _too_large(
                    name, f'the column "{chunk.path_in_schema}" of one row group', unpacked
                )
            size += unpacked + _BYTES_A_VALUE * chunk.num_values
            # One stored text may stand for that of every row.
            if chunk.physical_type == "BYTE_ARRAY" and unpacked > _LONG_TEXT_BYTES:
                if chunk.has_dictionary_page:
                    coded.add(chunk.path_in_schema)
                elif "DELTA_BYTE_ARRAY" in chunk.encodings:
                    size += min(unpacked, MAX_ROW_BYTES // 16) * chunk.num_values
        row_bytes = max(row_bytes, size / max(group.num_rows, 1))
    if row_bytes > 4 * MAX_ROW_BYTES:
        raise _too_large(name, "a row", row_bytes)
    return int(min(max(_BATCH_BYTES // row_bytes, 1), BATCH_ROWS)), sorted(coded)


def in_bounded_parts(name: str, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    sizes = np.zeros(len(batch), np.int64) + sum(map(_text_bytes, batch.columns))
    if (largest := sizes.max(initial=0)) > MAX_ROW_BYTES:
        raise _too_large(name, "a row", largest)
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // _BATCH_BYTES)) + 1
    if not len(cuts):
        yield batch
        return
    for start, stop in zip([0, *cuts.tolist()], [*cuts.tolist(), len(batch)], strict=True):
        yield batch.slice(start, stop - start)


def _text_bytes(column: pa.Array) -> Any:
    """How long each row's text will be once it is taken out of its dictionaries."""
    kind = column.type
    if pa.types.is_dictionary(kind) and len(column.dictionary):
        import pyarrow.compute as pc

        if not (pa.types.is_string(kind.value_type) or pa.types.is_binary(kind.value_type)):
            return 0
        return _whole_numbers(pc.binary_length(column.dictionary).take(column.indices))
    if pa.types.is_struct(kind):
        return sum(map(_text_bytes, column.flatten()))
    if pa.types.is_nested(kind) and hasattr(column, "values"):
        if isinstance(inner := _text_bytes(column.values), int):
            return 0
        fixed = pa.types.is_fixed_size_list(kind)
        bounds = (
            np.arange(len(column) + 1) * kind.list_size if fixed else _whole_numbers(column.offsets)
        )
        return np.diff(np.append(0, np.cumsum(inner))[bounds])
    return 0


def _whole_numbers(column: pa.Array) -> np.ndarray:
    """With 0 for null. Arrow's own ways to numpy would import pandas."""
    column = column.cast(pa.int64())
    validity, values = column.buffers()
    numbers = np.frombuffer(values, np.int64)[column.offset :][: len(column)]
    if not column.null_count:
        return numbers
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return numbers * is_valid[column.offset :][: len(column)]


def _too_large(name: str, what: str, size: float) -> DataError:
    return DataError(
        f"{name}: {what} unpacks to {size / 2**20:,.0f} MiB, which is too much to read; "
        "leave that column out, or write shorter values and smaller row groups"
    )
