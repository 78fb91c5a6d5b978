"""CSV and TSV, as tables of text."""

from collections.abc import Iterator

import numpy as np

from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.events.request import FieldRequest
from streamgrad.files.csv.dialect import Dialect, find_dialect
from streamgrad.files.csv.spellings import Respeller
from streamgrad.files.csv.splitting import RAGGED, WHOLE, Split, split_rows
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.opening import CHUNK_BYTES, MAX_ROW_BYTES, ByteStream, check_utf8


def read_delimited(
    stream: ByteStream, options: Files, request: FieldRequest
) -> Iterator[TextTable]:
    dialect = find_dialect(stream.name, stream.peek(CHUNK_BYTES), options, request.header_names)
    preamble = stream.read(dialect.data_start)
    check_utf8(preamble, stream.name, 0)
    positions = {name: at for at, name in request.choose(stream.name, dialect.columns).items()}
    respelled = {name: at for name, at in positions.items() if name not in request.verbatim}
    respeller = None
    rows_before = 0
    for split in _splits(stream, dialect, _count_lines(preamble)):
        if len(table := TextTable(split.data, split.spans, positions)):
            respeller = respeller or Respeller(
                stream.name, options, dialect.delimiter, table, request
            )
            yield respeller.respell(table, respelled, rows_before)
            rows_before += len(table)


def _splits(stream: ByteStream, dialect: Dialect, lines_before: int) -> Iterator[Split]:
    pending = b""

    def place(text: bytes, offset: int) -> str:
        return f"{stream.name}, line {lines_before + _count_lines(text[:offset]) + 1:,}"

    while (fresh := stream.read(CHUNK_BYTES)) or pending:
        text = pending + (fresh or b"\n")
        split = split_rows(text, dialect.delimiter, len(dialect.columns))
        rows, pending = text[: split.end], text[split.end :]
        check_utf8(rows, stream.name, lines_before)
        if split.fault == RAGGED:
            row = text[split.end : split.fault_at].decode(errors="replace")
            raise DataError(f"{place(text, split.end)}: {_ragged(row, split.columns, dialect)}")
        if split.fault != WHOLE:
            raise DataError(
                f"{place(text, split.fault_at)}: a quote is not closed where its value ends; "
                'enclose the value in quotes, and write a quote inside it as ""'
            )
        yield split
        lines_before += _count_lines(rows)
        if pending and not fresh:
            raise DataError(f"{place(text, 0)}: a quote is never closed; the file may be cut short")
        if len(pending) > MAX_ROW_BYTES:
            raise DataError(
                f"{place(text, 0)}: the row is over {MAX_ROW_BYTES >> 20} MiB, "
                "or a quote is never closed"
            )


def _ragged(row: str, columns: int, dialect: Dialect) -> str:
    width = len(dialect.columns)
    remedy = f"quote values that hold {dialect.delimiter!r}" if columns > width else "it may be cut"
    return f"the row has {columns} column(s), not {width}; {remedy}: {row[:60]!r}"


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
