"""Writes columns as CSV, JSON lines or Parquet, a batch at a time."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import msgspec

from streamgrad.errors import DataError

Columns = dict[str, list[Any]]

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+(?:[eE][+-]?\d+)?$)")
_ROWS_A_GROUP = 200_000


@contextmanager
def table_writer(file: BinaryIO, kind: str) -> Iterator[Callable[[Columns], None]]:
    if kind == "parquet":
        with _parquet_writer(file) as write:
            yield write
        return
    has_header = False

    def write_lines(columns: Columns) -> None:
        nonlocal has_header
        rows = zip(*columns.values(), strict=True)
        if kind == "jsonl":
            objects = [dict(zip(columns, row, strict=True)) for row in rows]
            file.write(msgspec.json.Encoder().encode_lines(objects))
            return
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerows([] if has_header else [map(_as_cell, columns)])
        writer.writerows(zip(*(map(_as_cell, column) for column in columns.values()), strict=True))
        file.write(text.getvalue().encode())
        has_header = True

    yield write_lines


def _as_cell(value: Any) -> Any:
    """A spreadsheet must not run a text as a formula."""
    if type(value) is list:
        return msgspec.json.encode(value).decode()
    return f"'{value}" if type(value) is str and _FORMULA.match(value) else value


@contextmanager
def _parquet_writer(file: BinaryIO) -> Iterator[Callable[[Columns], None]]:
    """The first rows settle each column's type."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    held: Columns = {}
    writer = None

    def typed(name: str, values: list[Any]) -> Any:
        kind = writer.schema.field(name).type if writer else None
        try:
            column = pa.array(values)
            if not pa.types.is_null(column.type) or kind:
                return column.cast(kind) if kind else column
        except (pa.ArrowException, OverflowError):
            if kind not in (None, pa.string()):
                raise DataError(f'"{name}" begins as {kind}, and later is not; write CSV') from None
        return pa.array([value if value is None else str(value) for value in values], pa.string())

    def flush() -> None:
        nonlocal writer
        table = pa.table({name: typed(name, values) for name, values in held.items()})
        writer = writer or stack.enter_context(pq.ParquetWriter(file, table.schema))
        writer.write_table(table)
        held.clear()

    def write(columns: Columns) -> None:
        for name, values in columns.items():
            held.setdefault(name, []).extend(values)
        if len(next(iter(held.values()))) >= _ROWS_A_GROUP:
            flush()

    with ExitStack() as stack:
        yield write
        if held:
            flush()
