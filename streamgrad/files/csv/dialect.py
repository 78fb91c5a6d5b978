"""Finding the delimiter, the header and the first row of a delimited file."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise

from streamgrad.config import Files
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.request import fold

DELIMITERS = "\t;,|"  # ties go to the earlier: commas also turn up inside values
ROWS_EXAMINED = 100
_NO_DELIMITER = "\x1f"
MAX_ROWS_ABOVE_HEADER = 30

_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:/ ]*(?:[eE][-+]?\d+|T\d\d:\S+)?")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    columns: Sequence[str]
    data_start: int  # a byte offset


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    start: int
    end: int

    @property
    def filled(self) -> int:
        """The first cell is not counted: a title fills it, and an index leaves it unnamed."""
        return sum(map(bool, self.cells[1:]))

    @property
    def values(self) -> list[str]:
        """The cells that hold a number or a date, and so cannot be names."""
        found = [cell for cell in self.cells if _VALUE.fullmatch(cell)]
        whole = [int(cell) for cell in found if cell.isdecimal() and len(cell) < 5]
        counts_up = len(whole) == len(found) > 2 and all(b == a + 1 for a, b in pairwise(whole))
        return [] if counts_up and len(found) < len(self.cells) else found


def find_dialect(
    name: str, head: bytes, options: Files, fields: Sequence[Sequence[str]]
) -> Dialect:
    """Work it out from a file's first bytes, and the names that each known field may have."""
    start, delimiters = 0, DELIMITERS
    if declared := re.match(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]', head, re.IGNORECASE):
        start, delimiters = declared.end(), declared[1].decode()
    if options.delimiter is not None:
        delimiters = "\t" if options.delimiter == r"\t" else options.delimiter
    if len(delimiters) != 1 and options.delimiter is not None:
        raise ConfigError(f'files.delimiter is "{delimiters}"; use one character, such as ";"')
    if not delimiters.isascii() or set(delimiters) & set('"\r\n\0'):
        raise ConfigError(f"files.delimiter cannot be {delimiters!r}; use an ASCII separator")

    tables = {mark: list(islice(_rows(head, start, mark), ROWS_EXAMINED)) for mark in delimiters}
    known = {fold(name): number for number, names in enumerate(fields) for name in names}
    if len(delimiters) > 1 and (only := _only_column(head, start, known, options.names)):
        return only

    def fit(mark: str) -> tuple[int, int]:
        rows = tables[mark]
        width = len(options.names) or _usual_width(rows)
        named = max((_named(row, known) for row in rows[:MAX_ROWS_ABOVE_HEADER]), default=0)
        return named, sum(len(row.cells) == width > 1 or _fits(row, width) > 1 for row in rows)

    delimiter = max(delimiters, key=fit)
    rows = tables[delimiter]
    if not rows:
        raise DataError(f"{name} is empty")
    if options.names:
        columns, data_start = list(options.names), _first_data(rows, options.names)
    else:
        header = _header(name, rows, known)
        columns, data_start = list(header.cells), header.end

    # Some programs end every row with a delimiter, but not the header; others do the reverse.
    body = [row for row in rows if row.start >= data_start]
    width = _usual_width(body)
    if body and width > len(columns) and all(_fits(row, len(columns)) for row in body):
        columns += [""] * (width - len(columns))
    elif body and not any(columns[width:]):
        del columns[width:]
    return Dialect(delimiter, columns, data_start)


def _only_column(
    head: bytes, start: int, known: Mapping[str, int], names: Sequence[str]
) -> Dialect | None:
    """A row that is just the one field's name is the header, whatever marks the values hold."""
    rows = list(islice(_rows(head, start, _NO_DELIMITER), MAX_ROWS_ABOVE_HEADER))
    if len(names) == 1 and rows:
        return Dialect(_NO_DELIMITER, names, _first_data(rows, names))
    if len(set(known.values())) == 1 and not names:
        for at, row in enumerate(rows):
            if _named(row, known):
                # It may be a title, above a header that has the name too.
                cells = (
                    cell
                    for below in rows[at + 1 :]
                    for cell in re.split(f"[{DELIMITERS}]", below.cells[0])
                )
                is_title = any(fold(cell.strip('" ')) in known for cell in islice(cells, 100))
                return None if is_title else Dialect(_NO_DELIMITER, row.cells, row.end)
    return None


def _rows(head: bytes, start: int, delimiter: str) -> Iterator[_Row]:
    end = start

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)").finditer(head, end):
            end = line.end()
            yield line[0].decode(errors="replace")

    # A cell too long for the csv module ends the look ahead; our own splitter will still read it.
    with suppress(csv.Error):
        for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
            row = _Row([cell.strip() for cell in cells], start, end)
            start = end
            if any(row.cells):
                yield row


def _usual_width(rows: Sequence[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths, key=widths.__getitem__, default=1)


def _fits(row: _Row, width: int) -> int:
    """`width` if the row has that many cells, leaving aside empty ones at its end; else 0."""
    return width if len(row.cells) >= width and not any(row.cells[width:]) else 0


def _named(row: _Row, known: Mapping[str, int]) -> int:
    return len({known[name] for name in map(fold, row.cells) if name in known})


def _first_data(rows: Sequence[_Row], names: Sequence[str]) -> int:
    """Pass over titles, and over a header that repeats the names given."""
    for row in rows[:MAX_ROWS_ABOVE_HEADER]:
        if list(map(fold, row.cells)) == list(map(fold, names)):
            return row.end
        if len(row.cells) > 1 or len(names) == 1:
            return row.start
    return rows[0].start


def _header(name: str, rows: Sequence[_Row], known: Mapping[str, int]) -> _Row:
    width = _usual_width(rows)
    top = rows[:MAX_ROWS_ABOVE_HEADER]
    best_named = max(top, key=lambda row: _named(row, known))
    # One name alone, such as "y", may also be a value.
    is_sure = _named(best_named, known) > 1 or sum(_named(row, known) for row in rows) == 1
    if (
        _named(best_named, known) > len(set(known.values())) / 2
        and is_sure
        and len(best_named.cells) * 2 > width
    ):
        return best_named

    # The header is the fullest row of names that comes before any row as full of values.
    header, fullest = None, -1
    for row in top:
        if row.filled > fullest and not row.values:
            header = row
        elif header is not None and header.filled >= max(row.filled, width // 2, 1):
            break
        fullest = max(fullest, row.filled)
    if header is None or header.filled == 0 < width - 1:
        value = next((row.values[0] for row in top if row.values), top[0].cells[0])
        raise DataError(
            f'{name} seems to have no header: it starts with values such as "{value[:40]}"; '
            f"name its {width} columns with names = [...] under [files]"
        )
    return header
