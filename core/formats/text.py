"""Kernels over UTF-8 bytes: hashing, validation, and reading numbers and times.

Stored models depend on these hashes: changing one is a new format version.
"""

import numpy as np

from streamgrad.compiled import (
    Array,
    bits_of_float,
    inlined,
    kernel,
    load_word,
    shift_right,
    signed,
    strtod,
    subroutine,
)
from streamgrad.formats.cells import FLOAT, INTEGER, PADDING

NOT_PARSED = -1
NO_TIME = -(2**63)
HIGH_BITS = 0x8080808080808080 - 2**64
_HIGH_NIBBLES = 0xF0F0F0F0F0F0F0F0 - 2**64
_MIXER_1 = 0xBF58476D1CE4E5B9 - 2**64
_MIXER_2 = 0x94D049BB133111EB - 2**64
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])
_ZERO, _PLUS, _MINUS, _DOT, _COLON, _SPACE = b"0+-.: "
_E, _T, _Z = b"etz"
LOWER_CASE = 0x20


@inlined
def mix(value: int) -> int:
    """The SplitMix64 finaliser: every input bit moves every output bit."""
    value = (value ^ shift_right(value, 30)) * _MIXER_1
    value = (value ^ shift_right(value, 27)) * _MIXER_2
    return value ^ shift_right(value, 31)  # type: ignore[no-any-return]


@inlined
def first_bytes(data: Array, start: int, length: int) -> int:
    """Up to eight bytes as a word, zero beyond `length`, which is 1 or more."""
    return load_word(data, start) & shift_right(-1, 64 - 8 * min(length, 8))  # type: ignore[no-any-return]


@inlined
def hash_bytes(data: Array, start: int, length: int) -> int:
    state = (length + 1) * _MIXER_2
    while length > 8:
        state = mix(state ^ load_word(data, start))
        start += 8
        length -= 8
    if length:
        state ^= first_bytes(data, start, length)
    return mix(state)


@kernel
def _hash_buffer(data: Array, length: int) -> int:
    return hash_bytes(data, 0, length)


def padded(text: str) -> tuple[Array, int]:
    """Text as a buffer that kernels can read, and its length."""
    encoded = text.encode(errors="replace")
    return np.frombuffer(bytearray(encoded + PADDING), np.uint8), len(encoded)


def hash_text(text: str) -> int:
    return _hash_buffer(*padded(text))


@inlined
def next_character(data: Array, position: int, end: int) -> tuple[int, int]:
    """The code point at `position` (-1 if it is not valid UTF-8) and the position after it."""
    lead = signed(data[position])
    if lead < 0x80:
        return lead, position + 1
    size = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if lead < 0xC2 or lead > 0xF4 or position + size > end:
        return -1, position + 1
    point = lead & (0xFF >> (size + 1))
    for at in range(position + 1, position + size):
        if data[at] & 0xC0 != 0x80:
            return -1, position + 1
        point = point << 6 | data[at] & 0x3F
    least = 0x80 if size == 2 else 0x800 if size == 3 else 0x10000
    if point < least or point > 0x10FFFF or 0xD800 <= point < 0xE000:
        return -1, position + 1
    return point, position + size


@subroutine
def _all_characters_valid(data: Array, position: int, end: int) -> bool:
    while position < end:
        point, position = next_character(data, position, end)
        if point < 0:
            return False
    return True


@inlined
def is_utf8(data: Array, start: int, length: int) -> bool:
    seen, position, end = 0, start, start + length
    while position < end:
        seen |= first_bytes(data, position, end - position)
        position += 8
    return seen & HIGH_BITS == 0 or _all_characters_valid(data, start, end)


@inlined
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def _read_digits(data: Array, position: int, end: int, number: int) -> tuple[int, int]:
    while position < end and is_digit(data[position]):
        number = number * 10 + (data[position] - _ZERO)
        position += 1
    return number, position


@inlined
def _short_integer(data: Array, start: int, length: int) -> int:
    """Up to eight digits and nothing else, read with no branch on their count; otherwise -1."""
    if length > 8:
        return -1
    digits = (first_bytes(data, start, length) ^ 0x3030303030303030) << 64 - 8 * length
    if (digits | digits + 0x0606060606060606) & _HIGH_NIBBLES:
        return -1
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFFFFFF


@subroutine
def _read_long_number(data: Array, start: int, end: int) -> float:
    following = data[end]
    data[end] = 0
    number: float = strtod(data, start)
    data[end] = following
    return number


@inlined
def parse_number(data: Array, start: int, end: int) -> tuple[int, int]:
    """Read a decimal number as (INTEGER, value) or (FLOAT, bits), or give NOT_PARSED."""
    short = _short_integer(data, start, end - start)
    if short >= 0:
        return INTEGER, short
    negative = data[start] == _MINUS
    first = start + (negative or data[start] == _PLUS)
    digits, position = _read_digits(data, first, end, 0)
    whole, exponent = position - first, 0
    # Up to 19 digits cannot wrap past the sign bit unnoticed.
    fits = whole < 19 or (whole == 19 and digits >= 0)
    if position == end and whole and fits:
        return INTEGER, -digits if negative else digits
    count = whole
    if position < end and data[position] == _DOT:
        digits, after = _read_digits(data, position + 1, end, digits)
        exponent = position + 1 - after
        count -= exponent
        position = after
    if count and position + 1 < end and data[position] | LOWER_CASE == _E:
        sign = data[position + 1]
        position += 1 + (sign == _MINUS or sign == _PLUS)
        power, after = _read_digits(data, position, end, 0)
        if after == position:
            return NOT_PARSED, 0
        power = power if after - position < 6 else 100_000
        exponent += -power if sign == _MINUS else power
        position = after
    if position < end or not count:
        return NOT_PARSED, 0
    if count > 18 or digits > 2**53 or abs(exponent) > 22:
        return FLOAT, bits_of_float(_read_long_number(data, start, end))
    # Both operands are exact, so the one rounding is the right one.
    scale = _POWERS_OF_TEN[abs(exponent)]
    number = digits / scale if exponent < 0 else digits * scale
    return FLOAT, bits_of_float(-number if negative else number)


@inlined
def _two_digits(data: Array, position: int, end: int, most: int) -> int:
    number, after = _read_digits(data, position, min(position + 2, end), 0)
    return number if after == position + 2 and number <= most else -1


@inlined
def _days_since_1970(year: int, month: int, day: int) -> int:
    year -= month <= 2  # years start in March, so that the leap day comes last
    day_of_year = (153 * ((month + 9) % 12) + 2) // 5 + day - 1
    return year * 365 + year // 4 - year // 100 + year // 400 + day_of_year - 719_468


@subroutine
def parse_time(data: Array, start: int, end: int) -> int:
    """Read an ISO 8601 date or time as microseconds since 1970. No zone means UTC."""
    if end - start < 10 or data[start + 4] != _MINUS or data[start + 7] != _MINUS:
        return NO_TIME
    year, after = _read_digits(data, start, start + 4, 0)
    month, day = _two_digits(data, start + 5, end, 12), _two_digits(data, start + 8, end, 31)
    days = _days_since_1970(year, month, day)
    next_month = _days_since_1970(year + month // 12, month % 12 + 1, 1)
    if after != start + 4 or month < 1 or day < 1 or days >= next_month:
        return NO_TIME
    seconds, micros, position = days * 86_400, 0, start + 10
    if position < end and (data[position] | LOWER_CASE == _T or data[position] == _SPACE):
        unit = 3600
        while unit and position < end and (unit == 3600 or data[position] == _COLON):
            part = _two_digits(data, position + 1, end, 24 if unit == 3600 else 60)
            if part < 0:
                return NO_TIME
            seconds += part * unit
            position += 3
            unit //= 60
        if position < end and data[position] == _DOT:
            micros, after = _read_digits(data, position + 1, min(position + 7, end), 0)
            micros *= signed(_POWERS_OF_TEN[position + 7 - after])
            _, position = _read_digits(data, after, end, 0)
        position += position < end and data[position] == _SPACE
        if end - position == 3 and load_word(data, position) & 0xFFFFFF == 0x435455:  # UTC
            position = end
        elif position < end and data[position] | LOWER_CASE == _Z:
            position += 1
        elif position < end and (data[position] == _PLUS or data[position] == _MINUS):
            sign = 1 if data[position] == _PLUS else -1
            hours, minutes = _two_digits(data, position + 1, end, 23), 0
            position += 3
            if position < end:
                position += data[position] == _COLON
                minutes = _two_digits(data, position, end, 59)
                position += 2
            if hours < 0 or minutes < 0:
                return NO_TIME
            seconds -= sign * (hours * 3600 + minutes * 60)
    return seconds * 1_000_000 + micros if position == end else NO_TIME
