"""What a cell means as a category, whatever format it came from.

Stored models depend on these hashes, and those of format 1 on what `as_stored` leaves undone.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgrad.events.cells import FLOAT, INTEGER, MISSING, NUMERAL, TEXT, TIME, text_cells
from streamgrad.events.text import (
    LOWER_CASE,
    first_bytes,
    hash_bytes,
    hash_in_case,
    mix,
    next_character,
    put_character,
    trimmed,
)
from streamgrad.events.values.numerals import POWERS_OF_TEN, is_digit, parse_number, read_digits
from streamgrad.events.values.readings import LONGEST_FOLDED, Readings
from streamgrad.events.values.times import (
    ANY_ORDER,
    EITHER_ORDER,
    NO_TIME,
    parse_clock,
    parse_iso_time,
    parse_time,
)
from streamgrad.events.values.vocabulary import (
    MISSING_WORD,
    SURE_TRUTH,
    TRUTH,
    look_up_word,
    may_be_category_word,
)
from streamgrad.jit import (
    Array,
    bits_of_float,
    float_from_bits,
    inlined,
    kernel,
    load_word,
    signed,
    subroutine,
    unsigned,
)

_ZERO, _PLUS, _MINUS, _DOT, _COMMA, _COLON, _E = b"0+-.,:e"
_LETTER_BITS = 0x4040404040404040
_WIDE_FORMS = 0xFEE0  # from ASCII to its full-width forms
_KIND_SALT = 0x2545F4914F6CDD1D


@subroutine
def as_printed(number: float) -> float:
    """A 32-bit float as the short decimal that it prints as: 4.1, and not 4.099999904632568."""
    if np.float32(number) != number or not 1e-13 < abs(number) < 2.0**24:
        return number
    leading = math.floor(math.log10(abs(number)))
    for digits in range(6, 10):  # fewer give the same number as six do
        power = POWERS_OF_TEN[max(digits - 1 - leading, 0)]
        rounded = np.rint(number * power) / power
        if np.float32(rounded) == number:
            return rounded  # type: ignore[no-any-return]
    return number


@inlined
def _separator_size(data: Array, position: int) -> int:
    """In bytes: of a comma, or of a space that is plain, unbreakable or narrow. Else 0."""
    word = load_word(data, position)
    if word & 0xFF == _COMMA or word & 0xFF == 0x20:
        return 1
    return 2 if word & 0xFFFF == 0xA0C2 else 3 if word & 0xFFFFFF == 0xAF80E2 else 0


@inlined
def _read_grouped(data: Array, position: int, end: int) -> int:
    """A whole number with commas or spaces between its thousands, or -1."""
    number, after = read_digits(data, position, end, 0)
    if not 0 < after - position <= 3 or data[position] == _ZERO or end - position > 23:
        return -1
    while after < end:
        size = _separator_size(data, after)
        position = after + size
        if not size or position >= end:
            return -1
        number, after = read_digits(data, position, end, number)
        if after - position != 3:
            return -1
    return number


@inlined
def _read_spelled_time(rule: Any, data: Array, start: int, end: int) -> int:
    if rule["lowered"]:
        return parse_time(data, start, end, signed(ANY_ORDER))
    if end - start >= 8 and data[start + 5] == _COLON and not rule["as_stored"]:
        micros, is_iso = parse_clock(data, start, end)
        return micros if is_iso else NO_TIME
    return parse_iso_time(data, start, end)


@subroutine
def _read_spelled_value(
    rule: Any, data: Array, start: int, end: int, is_number: bool
) -> tuple[int, int]:
    """Read text as a number or time only where that merges no two codes: 007, 1.10 and 1e5 stay.

    For TEXT, give where it ends.
    """
    first = start + (data[start] == _MINUS)
    position = whole_end = read_digits(data, first, end, 0)[1]
    if position < end and data[position] == _DOT:
        position = read_digits(data, position + 1, end, 0)[1]
    if position < end or whole_end == first:
        sign = data[position + 1] if data[position] | LOWER_CASE == _E else 0
        if is_number or (rule["lowered"] and (sign == _PLUS or sign == _MINUS)):
            kind, value = parse_number(data, start, end)
            return (TEXT, end) if kind < 0 else (kind, value)
        whole = _read_grouped(data, first, end) if rule["lowered"] else -1
        if whole >= 0:
            return INTEGER, -whole if first > start else whole
        micros = _read_spelled_time(rule, data, start, end)
        return (TEXT, end) if micros <= EITHER_ORDER else (TIME, micros)
    last = end
    while last > whole_end + 1 and data[last - 1] == _ZERO:
        last -= 1
    is_whole, drops_zeros = last <= whole_end + 1, is_number or rule["lowered"] != 0
    if (data[first] == _ZERO and whole_end > first + 1) or not (
        is_whole or last == end or drops_zeros
    ):
        return TEXT, end
    kind, value = parse_number(data, start, whole_end if is_whole else end)
    if is_whole and kind != INTEGER:
        return TEXT, whole_end if drops_zeros else end
    return kind, value


@inlined
def _is_uuid(data: Array, start: int, length: int) -> bool:
    return length == 36 and data[start + 8] == data[start + 13] == data[start + 23] == _MINUS


@inlined
def _hash_text(rule: Any, data: Array, start: int, length: int) -> tuple[bool, int]:
    """Whether the hash holds, which for a loose field it does only of ASCII; and the hash."""
    lowered = -1 if _is_uuid(data, start, length) and not rule["as_stored"] else rule["lowered"]
    name, is_ascii = hash_in_case(data, start, length, lowered)
    return is_ascii or not rule["lowered"], name


@subroutine
def _hash_folded(folds: Array, folded: Array, data: Array, position: int, end: int) -> int:
    size = 0
    while position < end:
        point, after = next_character(data, position, end)
        point -= _WIDE_FORMS if _WIDE_FORMS + 0x20 < point < _WIDE_FORMS + 0x7F else 0
        if 0 <= point < len(folds):
            for part in folds[point]:
                size = put_character(folded, size, signed(part)) if part else size
        else:
            for at in range(position, after):
                folded[size], size = data[at], size + 1
        position = after
    start, length = trimmed(folded, signed(0), size)
    return hash_bytes(folded, start, length)


@inlined
def _hash_of(kind: int, value: int) -> int:
    return mix(value + (kind + 1) * _KIND_SALT)


@inlined
def _read_text(rule: Any, data: Array, kind: int, start: int, length: int) -> tuple[int, int]:
    """What trimmed text stands for; for TEXT, where it ends."""
    end, has_letters = start + length, first_bytes(data, start, length) & _LETTER_BITS != 0
    if kind == NUMERAL and length < 19:
        return parse_number(data, start, end)
    is_number = kind == NUMERAL and not rule["as_stored"]
    if is_number or not has_letters or (rule["lowered"] and is_digit(data[start])):
        return _read_spelled_value(rule, data, start, end, is_number)
    meaning, truth = look_up_word(data, start, length)
    if meaning == SURE_TRUTH or (meaning == TRUTH and rule["has_truths"]):
        return INTEGER, truth
    return MISSING if meaning == MISSING_WORD and not rule["has_own_words"] else TEXT, end


@subroutine
def _read_other_category(readings: Readings, data: Array, cell: Any) -> tuple[bool, int]:
    rule, kind, value = readings.rules[cell["field"]], signed(cell["kind"]), cell["value"]
    if kind >= TEXT:
        start, length = trimmed(data, value, signed(cell["length"]))
        if not length:
            return False, 0
        length -= length > 1 and data[start + length - 1] & rule["lowered"] == _DOT
        kind, value = _read_text(rule, data, kind, start, length)
        if kind == TEXT:
            holds, name = _hash_text(rule, data, start, value - start)
            if not holds and length <= LONGEST_FOLDED:
                name = _hash_folded(readings.folds, readings.folded, data, start, value)
            return True, name
    if kind == FLOAT:
        number = float_from_bits(value)
        if math.isnan(number):
            return False, 0
        if abs(number) < 2.0**63 and number == math.floor(number):
            kind, value = INTEGER, int(number)
        elif not rule["as_stored"]:
            value = bits_of_float(as_printed(number))
    return kind != MISSING, _hash_of(kind, value)


@inlined
def read_plain_text(rule: Any, data: Array, start: int, length: int) -> tuple[bool, int]:
    """Whether it surely needs no trimming and spells nothing else; and if so, its hash."""
    if not length:
        return False, 0
    head = first_bytes(data, start, length)
    last = unsigned(start + length - 1)
    is_plain = (head & 0xFF > 0x20) & (data[last] > 0x20) & (head & _LETTER_BITS != 0)
    if rule["lowered"]:
        # 1e-05 is then a number: its exponent's sign gives it away.
        has_sign = data[unsigned(start + max(length - 3, 0))] | 6 == _PLUS | 6
        is_plain &= (data[last] != _DOT) & (not is_digit(head & 0xFF) & has_sign)
    if not is_plain or may_be_category_word(head):
        return False, 0
    return _hash_text(rule, data, start, length)


@inlined
def is_marker(readings: Readings, rule: Any, category: int) -> bool:
    found = False
    for at in range(rule["first_marker"], rule["stop_marker"]):
        found |= readings.markers[unsigned(at)] == category
    return found


@inlined
def read_category(readings: Readings, data: Array, cell: Any) -> tuple[bool, int]:
    """Whether a cell has a value, and its hash. 7, 7.0 and "7" give the same one."""
    rule, present, name = readings.rules[unsigned(cell["field"])], False, 0
    if cell["kind"] == TEXT:
        present, name = read_plain_text(rule, data, cell["value"], signed(cell["length"]))
    elif cell["kind"] == INTEGER:
        present, name = True, _hash_of(INTEGER, cell["value"])
    if not present:
        present, name = _read_other_category(readings, data, cell)
    return present and not is_marker(readings, rule, name), name


@subroutine
def read_rare_category(readings: Readings, data: Array, cell: Any) -> tuple[bool, int]:
    """`read_category`, for callers that need not have it inlined."""
    return read_category(readings, data, cell)


@kernel
def read_categories(readings: Readings, data: Array, cells: Array, found: Array) -> None:
    """Each cell's hash, or 0 if it has no value."""
    for at in range(len(cells)):
        present, name = read_rare_category(readings, data, cells[at])
        found[at] = name if present else 0


def category_of(readings: Readings, field: int, value: str | int | float | bool) -> int | None:
    """The hash of a value named in the config, or None if it counts as missing.

    >>> from streamgrad.events.values.readings import usual_readings
    >>> seven, *others = (category_of(usual_readings(1), 0, v) for v in (7, "7.0", "007", "NA"))
    >>> [other == seven for other in others], others[-1]
    ([True, False, False], None)
    """
    return categories_of(readings, field, [str(value)])[0] or None


def categories_of(readings: Readings, field: int, texts: Sequence[str]) -> list[int]:
    read_categories(readings, *text_cells(field, texts), found := np.empty(len(texts), np.int64))
    return found.tolist()
