"""Parquet, as its own typed batches."""

from collections.abc import Iterator
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq

from streamgrad.errors import DataError
from streamgrad.events.request import FieldRequest
from streamgrad.files.arrow.columns import paths_of_type
from streamgrad.files.arrow.parquet_sizes import in_bounded_parts, plan_batches
from streamgrad.files.opening import ByteStream, seekable


def read_parquet(
    stream: ByteStream, request: FieldRequest
) -> Iterator[tuple[pa.RecordBatch, float]]:
    """Give each batch with the share of the file's rows read so far."""
    rows_read = 0
    with ExitStack() as stack:
        try:
            file = stack.enter_context(seekable(stream))  # the index is at the end
            indexed = pq.ParquetFile(file)
            names = _choose_columns(stream.name, indexed.schema_arrow, request)
            rows, coded = plan_batches(stream.name, indexed.metadata, list(names))
            parquet = pq.ParquetFile(
                file,
                metadata=indexed.metadata,
                read_dictionary=coded,
                buffer_size=1 << 16,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            # By row group, since Arrow cannot join the dictionaries of nested columns.
            groups = [[n] for n in range(parquet.num_row_groups)] if coded else [None]
            for group in groups:
                for batch in parquet.iter_batches(rows, group, list(names), use_threads=False):
                    if names:
                        batch = batch.select(list(names)).rename_columns(list(names.values()))
                        batch.validate(full=True)  # kernels trust its offsets and indices
                    for part in in_bounded_parts(stream.name, batch):
                        rows_read += part.num_rows
                        yield part, rows_read / max(parquet.metadata.num_rows, rows_read, 1)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            place = f"{stream.name}, row {rows_read + 1:,}" if rows_read else stream.name
            cause = str(error).partition("\n")[0]
            raise DataError(f"{place}: the Parquet file is cut or corrupt: {cause}") from None


def _choose_columns(file: str, schema: pa.Schema, request: FieldRequest) -> dict[str, str]:
    """Map each column to read to its name in the config's spelling."""
    nested = {field.name for field in schema if pa.types.is_nested(field.type)}
    chosen = request.choose(file, schema.names, nested)
    paths = dict(
        pair for at, name in chosen.items() for pair in paths_of_type(name, schema[at].type)
    )
    maps = tuple(f"{path}." for path, kind in paths.items() if pa.types.is_map(kind))
    for field in request.fields or ():
        if field not in paths and not field.startswith(maps):
            request.report_missing(file, field, list(paths))
    return {schema[at].name: name for at, name in chosen.items()}
