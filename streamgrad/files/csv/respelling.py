"""Rewriting a column's numbers or dates in standard form."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgrad.errors import DataError
from streamgrad.events.values.times import NO_TIME
from streamgrad.files.csv.local_numbers import GROUPERS, MINUS, Numbers, number_pattern
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.date_order import DateColumn, read_both_ways
from streamgrad.jit import Array

_EITHER_MARK = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"


class Column:
    """Its methods give what `TextTable.with_columns` takes, and note in `kind` what they learn."""

    def __init__(
        self, table: TextTable, position: int, file: str, name: str, rows_before: int
    ) -> None:
        self._cells = _string_array(table.joined(position), table.spans["length"][:, position])
        self._data, self._spans = table.data, table.spans[:, position]
        self._file, self._name, self._rows_before = file, name, rows_before

    def _place(self, row: int) -> str:
        return f'{self._file}, row {self._rows_before + row + 1:,}, column "{self._name}"'

    def as_numbers(
        self, kind: Numbers, files_mark: str | None, dot_is_decimal: bool
    ) -> tuple[Array, Array]:
        cells = pc.utf8_trim_whitespace(self._cells)

        def fitting(mark: str) -> pa.Array:
            return pc.match_substring_regex(cells, number_pattern(mark, kind.unit))

        if kind.mark is None:
            lead = fitting(".").true_count - fitting(",").true_count
            kind.mark = None if lead == 0 else "." if lead > 0 else ","
        mark = kind.mark or files_mark
        if mark is None:
            unclear = pc.match_substring_regex(cells, _EITHER_MARK)
            if dot_is_decimal:
                unclear = pc.and_(unclear, pc.match_substring(cells, ","))
            if unclear.true_count:
                row = pc.indices_nonzero(unclear)[0].as_py()
                raise DataError(
                    f'{self._place(row)}: "{cells[row]}" may have a decimal '
                    'mark or a thousands separator; set decimal = "." or "," under [files]'
                )
            mark = "."

        plain, text = cells, cells.buffers()[2].to_pybytes()
        ignored = ("," if mark == "." else ".") + GROUPERS + kind.unit + ")"
        changes = dict.fromkeys(ignored, "") | {MINUS: "-", "(": "-"}
        for old, new in (changes | ({",": "."} if mark == "," else {})).items():
            if old.encode() in text:
                plain = pc.replace_substring(plain, old, new)
        if kind.trailing_minus:
            plain = pc.replace_substring_regex(plain, "^(.+)-$", r"-\1")
        return _parts(
            self._cells if plain is cells else pc.if_else(fitting(mark), plain, self._cells)
        )

    def as_dates(self, kind: DateColumn) -> tuple[Array, Array]:
        times = read_both_ways(self._data, self._spans["start"], self._spans["length"])
        micros = kind.read(times, lambda row: f'{self._place(row)}: "{self._cells[row]}"')
        distinct, which = np.unique(micros, return_inverse=True)
        texts = np.datetime_as_string(distinct.view("datetime64[us]"), "auto").astype(bytes)
        rewritten = _string_array(b"".join(texts.tolist()), np.strings.str_len(texts))
        both = pa.concat_arrays([self._cells, rewritten])
        chosen = np.where(micros == NO_TIME, np.arange(len(micros)), len(micros) + which)
        indices = pa.Array.from_buffers(pa.int64(), len(chosen), [None, pa.py_buffer(chosen)])
        return _parts(both.take(indices))


def _string_array(joined: Array | bytes, lengths: Array) -> pa.Array:
    # pa.array() would import pandas.
    bounds = np.cumsum(np.append(0, lengths), dtype=np.int32)
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(joined)]
    return pa.Array.from_buffers(pa.string(), len(lengths), buffers)


def _parts(texts: pa.Array) -> tuple[Array, Array]:
    _, bounds, joined = texts.buffers()
    first = texts.offset
    return np.frombuffer(joined, np.uint8), np.frombuffer(bounds, np.int32)[first:][
        : len(texts) + 1
    ]
