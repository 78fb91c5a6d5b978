"""What a cell means as a number, a category or a time, whatever format it came from."""

import math
from typing import Any

import numpy as np

from streamgrad.compiled import (
    Array,
    float_from_bits,
    inlined,
    kernel,
    shift_right,
    subroutine,
    unsigned,
)
from streamgrad.formats.cells import FLOAT, INTEGER, NUMERAL, TEXT, TIME
from streamgrad.formats.iso_times import NO_TIME, parse_time
from streamgrad.formats.numerals import NOT_PARSED, parse_number, read_digits
from streamgrad.formats.text import first_bytes, hash_bytes, mix, padded

MISSING = -2
_ZERO, _MINUS, _DOT = b"0-."
_LETTER_BITS = 0x4040404040404040
_LOWER_CASE_BITS = 0x2020202020202020
_KIND_SALT = 0x2545F4914F6CDD1D


def _folded(word: bytes) -> int:
    return int.from_bytes(word, "little") | _LOWER_CASE_BITS


_NA, _N_A, _NAN, _NULL, _NONE = map(_folded, (b"na", b"n/a", b"nan", b"null", b"none"))
_TRUE, _FALSE, _YES, _NO = map(_folded, (b"true", b"false", b"yes", b"no"))
# The words that `_read_word` knows, each in the slot that this factor gives it alone.
_WORD_SPREADER = 0x14057B7EF767814F
_WORDS = np.zeros(16, np.int64)
for _word in (_NA, _N_A, _NAN, _NULL, _NONE, _TRUE, _FALSE):
    _WORDS[_word * _WORD_SPREADER % 2**64 >> 60] = _word
_NO_NUMBER = tuple(map(_folded, (b"?", b"-", b"inf", b"+inf", b"-inf", b"#n/a", b"infinity")))


@inlined
def _trim(data: Array, start: int, length: int) -> tuple[int, int]:
    while length and data[unsigned(start)] <= 0x20:
        start += 1
        length -= 1
    while length and data[unsigned(start + length - 1)] <= 0x20:
        length -= 1
    return start, length


@inlined
def _short_word(data: Array, start: int, length: int) -> int:
    return first_bytes(data, start, length) | _LOWER_CASE_BITS if length <= 8 else 0


@inlined
def _read_word(data: Array, start: int, length: int) -> tuple[int, int]:
    """Read the words that stand for a missing value or a truth value."""
    word = _short_word(data, start, length)
    if (word == _NA) | (word == _N_A) | (word == _NAN) | (word == _NULL) | (word == _NONE):
        return MISSING, 0
    if (word == _TRUE) | (word == _FALSE):
        return INTEGER, 1 if word == _TRUE else 0
    return TEXT, 0


@inlined
def means_missing(data: Array, start: int, length: int) -> bool:
    start, length = _trim(data, start, length)
    return not length or _read_word(data, start, length)[0] == MISSING


@subroutine
def _read_other_quantity(data: Array, start: int, length: int) -> tuple[int, int]:
    start, length = _trim(data, start, length)
    if not length:
        return MISSING, 0
    kind, value = parse_number(data, start, start + length)
    if kind != NOT_PARSED:
        return kind, value
    word = _short_word(data, start, length)
    if word in _NO_NUMBER:
        return MISSING, 0
    if word == _YES or word == _NO:
        return INTEGER, 1 if word == _YES else 0
    micros = parse_time(data, start, start + length)
    return _read_word(data, start, length) if micros == NO_TIME else (TIME, micros)


@inlined
def read_quantity(data: Array, kind: int, value: int, length: int) -> tuple[int, int]:
    """A cell as INTEGER, FLOAT, TIME or MISSING, with its value; TEXT if it is none of them."""
    if kind >= TEXT:
        start = value
        kind, value = parse_number(data, start, start + length)
        if kind == NOT_PARSED:
            kind, value = _read_other_quantity(data, start, length)
    if kind == FLOAT and not math.isfinite(float_from_bits(value)):
        return MISSING, 0
    return kind, value


@inlined
def as_number(kind: int, value: int) -> float:
    """A quantity as a float; a time counts in seconds."""
    if kind == FLOAT:
        return float_from_bits(value)  # type: ignore[no-any-return]
    return value / 1e6 if kind == TIME else float(value)


@inlined
def as_seconds(kind: int, value: int) -> int:
    """Seconds since 1970. A bare number's size tells its unit, down to nanoseconds."""
    number = as_number(kind, value)
    while kind != TIME and abs(number) >= 1e11:
        number /= 1000
    return math.floor(number)


@subroutine
def _read_spelled_value(data: Array, start: int, length: int) -> tuple[int, int]:
    """Read text as a number or time only where that merges no two codes: 007, 1.10 and 1e5 stay."""
    end = start + length
    first = start + (data[start] == _MINUS)
    position = whole_end = read_digits(data, first, end, 0)[1]
    if position < end and data[position] == _DOT:
        position = read_digits(data, position + 1, end, 0)[1]
    if position < end or whole_end == first:
        micros = parse_time(data, start, end)
        return (TEXT, 0) if micros == NO_TIME else (TIME, micros)
    last = end
    while last > whole_end + 1 and data[last - 1] == _ZERO:
        last -= 1
    is_whole = last <= whole_end + 1
    if (data[first] == _ZERO and whole_end > first + 1) or not (is_whole or last == end):
        return TEXT, 0
    kind, value = parse_number(data, start, whole_end if is_whole else end)
    return (TEXT, 0) if is_whole and kind != INTEGER else (kind, value)


@inlined
def is_just_text(data: Array, start: int, length: int) -> bool:
    """Whether it surely needs no trimming, and spells no number, time, truth or absence."""
    if not length:
        return False
    head = first_bytes(data, start, length)
    word = head | _LOWER_CASE_BITS
    is_trimmed = (head & 0xFF > 0x20) & (data[unsigned(start + length - 1)] > 0x20)
    is_word = _WORDS[unsigned(shift_right(word * _WORD_SPREADER, 60))] == word
    return is_trimmed & (head & _LETTER_BITS != 0) & (not is_word)  # type: ignore[no-any-return]


@inlined
def _hash_of(kind: int, value: int) -> int:
    return mix(value + (kind + 1) * _KIND_SALT)


@subroutine
def _read_other_category(data: Array, kind: int, value: int, length: int) -> tuple[bool, int]:
    if kind >= TEXT:
        start, length = _trim(data, value, length)
        if not length:
            return False, 0
        if kind == NUMERAL and length < 19:
            kind, value = parse_number(data, start, start + length)
        elif first_bytes(data, start, length) & _LETTER_BITS == 0:
            kind, value = _read_spelled_value(data, start, length)
        elif length <= 5:
            kind, value = _read_word(data, start, length)
        else:
            kind = TEXT
        if kind == TEXT:
            return True, hash_bytes(data, start, length)
    if kind == FLOAT:
        number = float_from_bits(value)
        if math.isnan(number):
            return False, 0
        if abs(number) < 2.0**63 and number == math.floor(number):
            kind, value = INTEGER, int(number)
    return kind != MISSING, _hash_of(kind, value)


@inlined
def read_category(data: Array, kind: int, value: int, length: int) -> tuple[bool, int]:
    """Whether a cell has a value, and its hash. 7, 7.0 and "7" give the same one."""
    if kind == TEXT and is_just_text(data, value, length):
        return True, hash_bytes(data, value, length)
    if kind == INTEGER:
        return True, _hash_of(kind, value)
    return _read_other_category(data, kind, value, length)


@inlined
def read_truth(data: Array, kind: int, value: int, length: int) -> float:
    """1 or 0 for the label pairs that need no naming, -1 for any other value."""
    kind, value = read_quantity(data, kind, value, length)
    number = as_number(kind, value) if kind == INTEGER or kind == FLOAT else math.nan
    return 1.0 if number == 1 else 0.0 if number == 0 or number == -1 else -1.0


@kernel
def quantity_in_seconds(data: Array, cell: Any) -> int:
    kind, value = read_quantity(data, cell["kind"], cell["value"], cell["length"])
    return 0 if kind == MISSING or kind == TEXT else as_seconds(kind, value)


@kernel
def _quantity_of_buffer(data: Array, length: int) -> tuple[int, int, float]:
    kind, value = read_quantity(data, TEXT, 0, length)
    return kind, value, as_number(kind, value)


def read_text_quantity(text: str) -> tuple[int, int, float]:
    """`read_quantity` for text from the config, and the quantity as a float."""
    return _quantity_of_buffer(*padded(text))


def quantity_of(text: str) -> int | float | str | None:
    """The number that text stands for, None if it means "missing", or else the text itself.

    >>> quantity_of(" 12"), quantity_of("yes"), quantity_of("NA"), quantity_of("twelve")
    (12, 1, None, 'twelve')
    """
    kind, value, number = read_text_quantity(text)
    return {INTEGER: value, FLOAT: number, MISSING: None}.get(kind, text)


@kernel
def _category_of_buffer(data: Array, length: int) -> tuple[bool, int]:
    return read_category(data, TEXT, 0, length)


def category_of(value: str | int | float | bool) -> int | None:
    """The hash of a value named in the config, or None if it counts as missing.

    >>> category_of(7) == category_of("7.0") != category_of("007")
    True
    """
    present, category = _category_of_buffer(*padded(str(value)))
    return category if present else None
