"""Reading decimal numbers, in kernels. Each is rounded just as Python's `float` rounds it."""

import numpy as np

from streamgrad.events.cells import FLOAT, INTEGER
from streamgrad.events.text import LOWER_CASE
from streamgrad.jit import (
    Array,
    bits_of_float,
    choose,
    fused,
    inlined,
    load_word,
    shift_right,
    strtod,
    subroutine,
    trailing_zeros,
    unsigned,
)

NOT_PARSED = -1
POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(23)])  # all that are exact
_WHOLE_POWERS = 10 ** np.arange(9)
_ZEROS = 0x3030303030303030
_HIGH_NIBBLES = 0xF0F0F0F0F0F0F0F0 - 2**64
_ZERO, _PLUS, _MINUS, _DOT, _E = b"0+-.e"
_DOUBT = 2.0**-45  # far more than the rounding of a correction


@inlined
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _ZERO + 9


@inlined
def _non_digits(digits: int) -> int:
    """Of a word XORed with `_ZEROS`: bits in its first byte that is no digit, and none before."""
    return (digits | digits + 0x0606060606060606) & _HIGH_NIBBLES


@inlined
def _value_of(digits: int) -> int:
    """Of eight digits, a byte each."""
    pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF
    fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFFFFFF


@inlined
def read_digits(data: Array, position: int, end: int, number: int) -> tuple[int, int]:
    """Append digits to `number`, eight at a time, since a branch on their count is mispredicted."""
    while True:
        digits = load_word(data, position) ^ _ZEROS
        count = min(trailing_zeros(_non_digits(digits)) >> 3, max(end - position, 0))
        digits = digits << 32 - 4 * count << 32 - 4 * count  # one shift by 64 would be undefined
        number = number * _WHOLE_POWERS[unsigned(count)] + _value_of(digits)
        position += count
        if count < 8:
            return number, position


@inlined
def parse_number(data: Array, start: int, end: int) -> tuple[int, int]:
    """Read a decimal number as (INTEGER, value) or (FLOAT, bits), or give NOT_PARSED."""
    is_negative = data[unsigned(start)] == _MINUS
    first = start + is_negative
    if 0 < end - first <= 8:  # most fit in a word, with their dot
        digits = (load_word(data, first) ^ _ZEROS) << 64 - 8 * (end - first)
        others = _non_digits(digits)
        if not others:
            return INTEGER, choose(is_negative, -_value_of(digits), _value_of(digits))
        dot = trailing_zeros(others) & 56
        if shift_right(digits, dot) & 0xFF == _DOT ^ _ZERO and end - first > 1:
            digits = (digits & (1 << dot) - 1) << 8 | digits & -256 << dot
            if not _non_digits(digits):
                size = _value_of(digits) / POWERS_OF_TEN[unsigned(7 - (dot >> 3))]
                return FLOAT, bits_of_float(choose(is_negative, -size, size))
    return _parse_any_number(data, start, end)


@subroutine
def _parse_any_number(data: Array, start: int, end: int) -> tuple[int, int]:
    is_negative = data[unsigned(start)] == _MINUS
    first = start + (is_negative | (data[unsigned(start)] == _PLUS))
    digits, position = read_digits(data, first, end, 0)
    count, exponent = position - first, 0
    if position == end and count and _fits(digits, count):
        return INTEGER, choose(is_negative, -digits, digits)
    if position < end and data[unsigned(position)] == _DOT:
        digits, after = read_digits(data, position + 1, end, digits)
        exponent, position = position + 1 - after, after
        count -= exponent
    if position < end:
        power, position = _read_exponent(data, position, end)
        exponent += power
    if position != end or not count:
        return NOT_PARSED, 0
    size = _scale(digits, exponent) if _fits(digits, count) else -1.0
    if size < 0:
        size = strtod(data, first, end - first)
    return FLOAT, bits_of_float(choose(is_negative, -size, size))


@inlined
def _fits(digits: int, count: int) -> bool:
    """Up to 19 digits cannot wrap past the sign bit unnoticed."""
    return count < 19 or (count == 19 and digits >= 0)


@subroutine
def _read_exponent(data: Array, position: int, end: int) -> tuple[int, int]:
    """Its value and the position after it, or -1."""
    sign = data[position + 1]
    first = position + 1 + (sign == _MINUS or sign == _PLUS)
    power, after = read_digits(data, first, end, 0)
    if data[position] | LOWER_CASE != _E or after == first:
        return 0, -1
    power = power if after - first < 6 else 100_000
    return -power if sign == _MINUS else power, after


@inlined
def _scale(digits: int, exponent: int) -> float:
    """`digits` times a power of ten, or -1 where the rounding is in doubt."""
    if abs(exponent) >= len(POWERS_OF_TEN):
        return -1.0
    power: float = POWERS_OF_TEN[unsigned(abs(exponent))]
    if digits <= 2**53:  # both operands are exact, so the one rounding is the right one
        return digits / power if exponent <= 0 else digits * power
    low = digits & 0x7FF
    high = float(digits - low)  # exact
    quotient = high / power
    rest = (fused(-quotient, power, high) + low) / power
    rounded = quotient + rest * (1 + _DOUBT)
    return rounded if exponent <= 0 and rounded == quotient + rest * (1 - _DOUBT) else -1.0
