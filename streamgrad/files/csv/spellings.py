"""Finding the columns of a delimited file that spell numbers or dates in a local way.

A column is judged once, by its first values. One that is not nearly all numbers or nearly all
dates is never altered, and neither is a value that does not fit its column.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from streamgrad.config import Files
from streamgrad.events.request import FieldRequest
from streamgrad.events.values.times import DAY_FIRST, MONTH_FIRST, NO_TIME
from streamgrad.events.values.vocabulary import NO_NUMBER_WORDS
from streamgrad.files.csv.local_numbers import SHARE_THAT_MUST_FIT, Numbers, judge_numbers
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.date_order import DateColumn, read_texts_both_ways
from streamgrad.jit import MASK_BYTES, Array, bytes_within, kernel, unsigned

VALUES_JUDGED = 200


_DAY_OR_MONTH_FIRST = re.compile(r"\D{0,11}\d\d?[-/.]\d\d?[-/.]\d")
_SPACE, _BRACKET, _COMMA, _DOT = b" (,."  # $, % and ' lie between the first two


class Respeller:
    """Holds what one file has shown so far about how each column is spelled."""

    def __init__(
        self, file: str, options: Files, delimiter: str, first: TextTable, request: FieldRequest
    ) -> None:
        self._usual_orders = {
            at: request.date_orders.get(name) for name, at in first.positions.items()
        }
        self._keeps_dates = request.keeps_dates
        self._file = file
        self._options = options
        self._kinds: dict[int, Numbers | DateColumn | None] = {}
        # Every column is evidence, so a value reads the same whichever fields are wanted.
        for position in range(first.spans.shape[1]):
            self._judge(first, position)
        marks = {kind.mark for kind in self._kinds.values() if isinstance(kind, Numbers)} - {None}
        # Semicolons are how spreadsheets save where 1.234 means over a thousand.
        self._dot_is_decimal = "," not in marks and delimiter != ";"
        self._mark = options.decimal or (marks.pop() if len(marks) == 1 else None)

    def respell(self, table: TextTable, columns: Mapping[str, int], rows_before: int) -> TextTable:
        for position in set(columns.values()) - self._kinds.keys():
            self._judge(table, position)
        if not (local := self._local(table, columns)):
            return table
        from streamgrad.files.csv.respelling import Column  # pyarrow takes a while to import

        respelled = {}
        for name, position in local.items():
            column = Column(table, position, self._file, name, rows_before)
            if isinstance(kind := self._kinds[position], Numbers):
                respelled[position] = column.as_numbers(kind, self._mark, self._dot_is_decimal)
            elif kind is not None:
                respelled[position] = column.as_dates(kind)
        return table.with_columns(respelled)

    def _judge(self, table: TextTable, position: int) -> None:
        distinct = list(dict.fromkeys(table.texts(position)))
        spread = distinct[:: max(1, len(distinct) // VALUES_JUDGED)]
        cells = (cell.decode().strip() for cell in spread)
        if values := [cell for cell in cells if cell and cell.lower() not in NO_NUMBER_WORDS]:
            self._kinds[position] = judge_numbers(values) or self._judge_dates(values, position)

    def _judge_dates(self, values: Sequence[str], position: int) -> DateColumn | None:
        """Only dates such as 01/02/2024 need rewriting; the others are plain to any reader."""
        if self._keeps_dates or not any(map(_DAY_OR_MONTH_FIRST.match, values)):
            return None
        times = read_texts_both_ways(values)
        dates = (np.maximum(times[DAY_FIRST], times[MONTH_FIRST]) != NO_TIME).sum()
        if dates < SHARE_THAT_MUST_FIT * len(values):
            return None
        return DateColumn(self._options.date_order, self._usual_orders.get(position))

    def _local(self, table: TextTable, columns: Mapping[str, int]) -> dict[str, int]:
        """The columns whose values may not all be in standard form."""
        kinds = {at: kind for at in columns.values() if (kind := self._kinds.get(at))}
        signs = np.zeros((len(kinds), 2), np.int64)
        _find_signs(table.data, table.spans, np.array(list(kinds), np.int64), signs)
        found = dict(zip(kinds, signs.tolist(), strict=True))
        return {
            name: at
            for name, at in columns.items()
            if at in kinds and self._may_be_local(kinds[at], *found[at])
        }

    def _may_be_local(self, kind: Numbers | DateColumn, has_dots: int, has_others: int) -> bool:
        if isinstance(kind, DateColumn) or kind.trailing_minus or has_others:
            return True
        mark = kind.mark or self._mark
        dots_are_plain = mark == "." or (mark is None and self._dot_is_decimal)
        return bool(has_dots) and not dots_are_plain


@kernel
def _find_signs(data: Array, spans: Array, positions: Array, signs: Array) -> None:
    """Whether each of these columns has dots, and whether it may have other marks or units."""
    for row in range(len(spans)):
        of_row = spans[row]
        for column in range(len(positions)):
            span = of_row[unsigned(positions[column])]
            start, length = span["start"], span["length"]
            inside = (1 << min(length, MASK_BYTES - 1)) - 1
            others = (
                bytes_within(data, start, _SPACE, _BRACKET)
                | bytes_within(data, start, _COMMA, _COMMA)
                | bytes_within(data, start, 0x80, 0xFF)
            )
            signs[column, 0] |= bytes_within(data, start, _DOT, _DOT) & inside
            signs[column, 1] |= others & inside | (length >= MASK_BYTES)
