"""CSV and TSV, as batches of string columns.

Chunks of whole rows are cut here and parsed by pyarrow. Its streaming reader would take a quote
that is never closed as one long value, and reads ahead on a thread that blocks on a pipe.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.formats.dialect import Dialect, find_dialect
from streamgrad.formats.spellings import Respeller
from streamgrad.formats.streams import CHUNK_BYTES, MAX_ROW_BYTES, Stream, check_utf8
from streamgrad.formats.wanted import Wanted


@dataclass(frozen=True)
class _Chunk:
    data: bytes
    file: str
    lines_before: int

    def place(self, offset: int) -> str:
        return f"{self.file}, line {self.lines_before + _count_lines(self.data[:offset]) + 1:,}"


def read_delimited(stream: Stream, options: Files, wanted: Wanted) -> Iterator[pa.RecordBatch]:
    dialect = find_dialect(stream.name, stream.peek(CHUNK_BYTES), options, wanted.fields or ())
    preamble = stream.read(dialect.data_start)
    check_utf8(preamble, stream.name, 0)
    chosen = wanted.choose(stream.name, dialect.columns)
    respeller = None
    rows_before = 0
    for chunk in _chunks(stream, dialect.delimiter, _count_lines(preamble)):
        batch = _parse(chunk, dialect, list(chosen) or [0])
        if batch.num_rows == 0:
            continue
        if respeller is None:
            # Every column is evidence, so a value reads the same whichever fields are wanted.
            respeller = Respeller(
                stream.name, options, dialect.delimiter, _parse(chunk, dialect, [])
            )
        columns = [
            batch[str(at)]
            if name in wanted.verbatim
            else respeller.respell(at, name, batch[str(at)], rows_before)
            for at, name in chosen.items()
        ]
        rows_before += batch.num_rows
        names = list(chosen.values())
        yield pa.RecordBatch.from_arrays(columns, names) if names else batch.select([])


def _chunks(stream: Stream, delimiter: str, lines_before: int) -> Iterator[_Chunk]:
    pending = b""
    while True:
        fresh = stream.read(CHUNK_BYTES)
        if not fresh and not pending:
            return
        read = _Chunk(pending + (fresh or b"\n"), stream.name, lines_before)
        rows, pending = _split_after_last_row(read, delimiter)
        if rows:
            check_utf8(rows, stream.name, lines_before)
            yield _Chunk(rows, stream.name, lines_before)
            lines_before += _count_lines(rows)
        place = f"{stream.name}, line {lines_before + 1:,}"
        if pending and not fresh:
            raise DataError(f"{place}: a quote is never closed; the file may be cut short")
        if len(pending) > MAX_ROW_BYTES:
            raise DataError(
                f"{place}: the row is over {MAX_ROW_BYTES >> 20} MiB, or a quote is never closed"
            )


def _count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _split_after_last_row(chunk: _Chunk, delimiter: str) -> tuple[bytes, bytes]:
    data = chunk.data
    quotes = np.empty(0, np.int64)
    if b'"' in data:
        codes = np.frombuffer(b"\n" + data + b"\n", np.uint8)
        quotes = np.flatnonzero(codes == ord('"')) - 1
        borders = np.zeros(256, bool)
        borders[list(f'{delimiter}"\r\n'.encode())] = True
        if not (borders[codes[quotes[::2]]].all() and borders[codes[quotes[1::2] + 2]].all()):
            data, quotes = _tidy_quotes(chunk, delimiter)
    end = len(data)
    while True:
        newline = data.rfind(b"\n", 0, end)
        end = max(newline, data.rfind(b"\r", newline + 1, end))
        quotes_before = int(np.searchsorted(quotes, end))
        if quotes_before % 2 == 0:
            return data[: end + 1], data[end + 1 :]
        end = int(quotes[quotes_before - 1])


def _tidy_quotes(chunk: _Chunk, delimiter: str) -> tuple[bytes, np.ndarray]:
    """Drop spaces before opening quotes, and find the quotes that enclose a value (not 5" disk)."""
    border = re.escape(delimiter).encode() + rb"\r\n"
    spaces = b"" if delimiter == " " else b" *+"
    quoted = re.compile(
        rb'(?<![^%s])%s("(?:[^"]++|"")*+)("?) *+([^%s]?)' % (border, spaces, border)
    )
    tidy, quotes, copied = bytearray(), [], 0
    for match in quoted.finditer(chunk.data):
        if match[3] and b"\n" in match[1]:
            raise DataError(
                f"{chunk.place(match.start())}: a quote is not closed where its value ends; "
                'enclose the value in quotes, and write a quote inside it as ""'
            )
        tidy += chunk.data[copied : match.start()]
        copied = match.start(1)
        quotes.append(len(tidy))
        if match[2]:
            quotes.append(len(tidy) + len(match[1]))
    return bytes(tidy + chunk.data[copied:]), np.array(quotes, np.int64)


def _parse(chunk: _Chunk, dialect: Dialect, positions: Sequence[int]) -> pa.RecordBatch:
    """Parse the columns at `positions` (all, if none is given), leaving out empty rows."""
    batch = _parse_every_row(chunk, dialect, positions)
    if len(_empty_rows(batch)) == 0:
        return batch
    whole = _parse_every_row(chunk, dialect, []) if positions else batch
    kept = np.delete(np.arange(batch.num_rows), _empty_rows(whole))
    return batch.take(_as_indices(kept))


def _parse_every_row(chunk: _Chunk, dialect: Dialect, positions: Sequence[int]) -> pa.RecordBatch:
    names = [str(position) for position in range(len(dialect.columns))]
    ragged = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(dialect.delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk.data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(chunk.data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if b'"' in chunk.data else False,  # which parses faster
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[position] for position in positions],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        if not ragged:
            raise DataError(f"{chunk.place(0)} or later: {str(error).splitlines()[0]}") from None
        row = ragged[0]
        line = re.search(rb"(?<![^\r\n])%s[\r\n]" % re.escape(row.text.encode()), chunk.data)
        too_many = row.actual_columns > row.expected_columns
        remedy = f"quote values that hold {dialect.delimiter!r}" if too_many else "it may be cut"
        raise DataError(
            f"{chunk.place(line.start() if line else 0)}: the row has {row.actual_columns} "
            f"column(s), not {row.expected_columns}; {remedy}: {row.text[:60]!r}"
        ) from None
    columns = [
        column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)
        for column in table.columns
    ]
    return pa.RecordBatch.from_arrays(columns, table.column_names)


def _empty_rows(batch: pa.RecordBatch) -> np.ndarray:
    rows = np.arange(batch.num_rows)
    # The fullest column nearly always rules out every row by itself.
    for column in sorted(batch.columns, key=lambda column: -column.buffers()[2].size):
        if len(rows) == 0:
            break
        cells = column if len(rows) == len(column) else column.take(_as_indices(rows))
        lengths = pc.binary_length(pc.ascii_trim_whitespace(cells))
        rows = rows[np.frombuffer(lengths.buffers()[1], np.int32, len(rows)) == 0]
    return rows


def _as_indices(rows: np.ndarray) -> pa.Array:
    # pa.array() would import pandas.
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))])
