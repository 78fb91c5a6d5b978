"""Parquet, as its own typed batches."""

from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from streamgrad.errors import DataError
from streamgrad.formats.streams import Stream, seekable
from streamgrad.formats.wanted import Wanted

BATCH_ROWS = 8192


def read_parquet(stream: Stream, wanted: Wanted) -> Iterator[tuple[pa.RecordBatch, float]]:
    """Give each batch with the share of the file's rows read so far."""
    rows_read = 0
    with ExitStack() as stack:
        try:
            file = stack.enter_context(seekable(stream))  # the index is at the end
            parquet = pq.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            names = _choose_columns(stream.name, parquet.schema_arrow, wanted)
            for batch in parquet.iter_batches(BATCH_ROWS, columns=list(names), use_threads=False):
                rows_read += batch.num_rows
                if names:
                    batch = batch.select(list(names)).rename_columns(list(names.values()))
                    batch.validate(full=True)  # kernels trust its offsets and indices
                yield batch, rows_read / max(parquet.metadata.num_rows, rows_read, 1)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            place = f"{stream.name}, row {rows_read + 1:,}" if rows_read else stream.name
            cause = str(error).partition("\n")[0]
            raise DataError(f"{place}: the Parquet file is cut or corrupt: {cause}") from None


def _choose_columns(file: str, schema: pa.Schema, wanted: Wanted) -> dict[str, str]:
    """Map each column to read to its name in the config's spelling."""
    nested = {field.name for field in schema if pa.types.is_nested(field.type)}
    chosen = wanted.choose(file, schema.names, nested)
    paths = dict(pair for at, name in chosen.items() for pair in _paths(name, schema[at].type))
    maps = tuple(f"{path}." for path, kind in paths.items() if pa.types.is_map(kind))
    for field in wanted.fields or ():
        if field not in paths and not field.startswith(maps):
            wanted.report_missing(file, field, list(paths))
    return {schema[at].name: name for at, name in chosen.items()}


def _paths(path: str, kind: pa.DataType) -> Iterator[tuple[str, pa.DataType]]:
    while pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind):
        kind = kind.value_type
    yield path, kind
    if pa.types.is_struct(kind):
        for field in kind:
            yield from _paths(f"{path}.{field.name}", field.type)
