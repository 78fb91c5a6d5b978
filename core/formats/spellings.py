"""Rewriting local spellings of numbers and dates in the columns of a delimited file.

A column is judged once, by its first values. One that is not nearly all numbers or nearly all
dates is never altered, and neither is a value that does not fit its column.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.formats.dates import ISO_TIME, LocalDate, parse_local_date

VALUES_JUDGED = 200
SHARE_THAT_MUST_FIT = 0.8
MISSING = frozenset({"", "na", "n/a", "nan", "null", "none", "?", "-", "#n/a"})

# These patterns are run both by Python and by Arrow's RE2.
_SPACES = " \u00a0\u202f"
_GROUPERS = _SPACES + "'\u2019"
_UNITS = "$€£¥₹%"
_MINUS = "\u2212"


def _number_pattern(mark: str, unit: str) -> str:
    group = f"[{',' if mark == '.' else '.'}{_GROUPERS}]"
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    digits = f"(?:{whole}(?:[{mark}][0-9]+)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    before, after = (
        (f"(?:[{unit}][{_SPACES}]?)?", f"(?:[{_SPACES}]?[{unit}])?") if unit else ("", "")
    )
    sign = f"[-+{_MINUS}]"
    signed = f"(?:{sign}{before}|{before}{sign}?){digits}{after}"
    return rf"^(?:{signed}|\({before}{digits}{after}\)|{before}{digits}-{after})$"


_ANY_NUMBER = {mark: re.compile(_number_pattern(mark, _UNITS)) for mark in ".,"}
_EITHER_MARK = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
_NOT_PLAIN = [sign.encode() for sign in ",'$%( "]


@dataclass
class _Numbers:
    mark: str | None
    unit: str
    trailing_minus: bool


@dataclass
class _Dates:
    order: str | None


class Respeller:
    """Holds what one file has shown so far about how each column is spelled."""

    def __init__(self, file: str, options: Files, delimiter: str, first: pa.RecordBatch) -> None:
        self._file = file
        self._options = options
        self._kinds: dict[int, _Numbers | _Dates | None] = {}
        for position, column in enumerate(first.columns):
            self._judge(position, column)
        marks = {kind.mark for kind in self._kinds.values() if isinstance(kind, _Numbers)} - {None}
        # Semicolons are how spreadsheets save where 1.234 means over a thousand.
        self._dot_is_decimal = "," not in marks and delimiter != ";"
        self._mark = options.decimal or (marks.pop() if len(marks) == 1 else None)

    def respell(self, position: int, name: str, column: pa.Array, rows_before: int) -> pa.Array:
        if position not in self._kinds:
            self._judge(position, column)
        kind = self._kinds.get(position)
        if isinstance(kind, _Numbers) and self._may_be_local(kind, column):
            return self._respell_numbers(kind, name, column, rows_before)
        if isinstance(kind, _Dates):
            return self._respell_dates(kind, name, column, rows_before)
        return column

    def _judge(self, position: int, column: pa.Array) -> None:
        distinct = pc.unique(column)
        spread = distinct[:: max(1, len(distinct) // VALUES_JUDGED)] if len(distinct) else distinct
        cells = (cell.strip() for cell in spread.to_pylist())
        if values := [cell for cell in cells if cell.lower() not in MISSING]:
            self._kinds[position] = _judge_numbers(values) or _judge_dates(values, self._options)

    def _may_be_local(self, kind: _Numbers, column: pa.Array) -> bool:
        text = column.buffers()[2].to_pybytes()
        mark = kind.mark or self._mark
        dots_are_plain = mark == "." or (mark is None and self._dot_is_decimal)
        return (
            kind.trailing_minus
            or not text.isascii()
            or any(sign in text for sign in _NOT_PLAIN)
            or (b"." in text and not dots_are_plain)
        )

    def _respell_numbers(
        self, kind: _Numbers, name: str, column: pa.Array, rows_before: int
    ) -> pa.Array:
        cells = pc.utf8_trim_whitespace(column)

        def fitting(mark: str) -> pa.Array:
            return pc.match_substring_regex(cells, _number_pattern(mark, kind.unit))

        if kind.mark is None:
            lead = fitting(".").true_count - fitting(",").true_count
            kind.mark = None if lead == 0 else "." if lead > 0 else ","
        mark = kind.mark or self._mark
        if mark is None:
            unclear = pc.match_substring_regex(cells, _EITHER_MARK)
            if self._dot_is_decimal:
                unclear = pc.and_(unclear, pc.match_substring(cells, ","))
            if unclear.true_count:
                row = pc.indices_nonzero(unclear)[0].as_py()
                raise DataError(
                    f'{self._place(rows_before + row, name)}: "{cells[row]}" may have a decimal '
                    'mark or a thousands separator; set decimal = "." or "," under [files]'
                )
            mark = "."

        plain, text = cells, cells.buffers()[2].to_pybytes()
        ignored = ("," if mark == "." else ".") + _GROUPERS + kind.unit + ")"
        changes = dict.fromkeys(ignored, "") | {_MINUS: "-", "(": "-"}
        for old, new in (changes | ({",": "."} if mark == "," else {})).items():
            if old.encode() in text:
                plain = pc.replace_substring(plain, old, new)
        if kind.trailing_minus:
            plain = pc.replace_substring_regex(plain, "^(.+)-$", r"-\1")
        return column if plain is cells else pc.if_else(fitting(mark), plain, column)

    def _respell_dates(
        self, kind: _Dates, name: str, column: pa.Array, rows_before: int
    ) -> pa.Array:
        encoded = column.dictionary_encode()
        cells = encoded.dictionary.to_pylist()
        dates = [parse_local_date(cell) for cell in cells]
        kind.order = kind.order or _date_order([date for date in dates if date])
        for index, date in enumerate(dates):
            if date is None or not (readings := date.readings()):
                continue
            if kind.order in readings:
                cells[index] = readings[kind.order]
            elif kind.order is None and len(set(readings.values())) == 1:
                cells[index] = readings.popitem()[1]
            else:
                place = self._place(rows_before + encoded.indices.to_pylist().index(index), name)
                cause = (
                    f'does not fit the order "{kind.order}"; write all dates one way, or set'
                    if kind.order
                    else "may start with the day or the month; set"
                )
                raise DataError(
                    f'{place}: "{cells[index]}" {cause} date_order = "dmy" or "mdy" under [files]'
                )
        return _string_array(cells).take(encoded.indices)

    def _place(self, row: int, name: str) -> str:
        return f'{self._file}, row {row + 1:,}, column "{name}"'


def _judge_numbers(values: Sequence[str]) -> _Numbers | None:
    dot, comma = ({text for text in values if _ANY_NUMBER[mark].match(text)} for mark in ".,")
    numbers = dot | comma
    units = {sign for text in numbers for sign in text if sign in _UNITS}
    if len(numbers) < SHARE_THAT_MUST_FIT * len(values) or len(units) > 1:
        return None
    # Phone numbers and addresses can pass for grouped digits, but do not vary in length.
    grouped_codes = all(re.fullmatch(r"\d{3}(?:[ .]\d{3}){2,}", text) for text in numbers)
    if grouped_codes and len({len(text) for text in numbers}) == 1:
        return None
    mark = None if len(dot) == len(comma) else "." if len(dot) > len(comma) else ","
    trailing_minus = any(text.rstrip(_UNITS + _SPACES).endswith("-") for text in numbers)
    return _Numbers(mark, "".join(units), trailing_minus)


def _judge_dates(values: Sequence[str], options: Files) -> _Dates | None:
    others = [text for text in values if not ISO_TIME.fullmatch(text)]
    local = sum(bool(date and date.readings()) for date in map(parse_local_date, others))
    if local and len(values) - len(others) + local >= SHARE_THAT_MUST_FIT * len(values):
        return _Dates(options.date_order)
    return None


def _date_order(dates: Sequence[LocalDate]) -> str | None:
    readings = [date.readings() for date in dates]
    shown = Counter(order for found in readings if len(found) == 1 for order in found)
    if shown:
        return shown.most_common(1)[0][0]
    return "dmy" if any(date.dotted for date in dates) else None  # no country writes 12.31.2024


def _string_array(texts: Sequence[str]) -> pa.Array:
    # pa.array() would import pandas.
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)
