"""UUIDs and decimals that are stored as bytes, made into what their text would give."""

import numpy as np

from streamgrad.events.cells import FLOAT, INTEGER, NUMERAL, PADDING, TEXT, Cells
from streamgrad.events.values.numerals import POWERS_OF_TEN
from streamgrad.jit import Array, bits_of_float, inlined, kernel, signed, subroutine

# Kinds of cell that `spelled_out` replaces. A decimal's `length` has its scale above 8 bits.
UUID_BYTES, DECIMAL_BYTES = 5, 6
MAX_DECIMAL_BYTES = 128

_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
_ZERO, _MINUS, _E = b"0-e"
_BILLION = 10**9


@subroutine
def read_decimal(data: Array, start: int, length: int, scale: int) -> tuple[int, int, bool]:
    """A big-endian two's-complement integer over 10**scale: its kind, value and whether exact."""
    whole = -1 if length and data[start] & 0x80 else 0
    rough, fits = float(whole), True
    for position in range(start, start + length):
        fits &= -(2**55) <= whole < 2**55
        whole = whole << 8 | data[position]
        rough = float(whole) if fits else rough * 256 + data[position]
    if fits and scale == 0:
        return INTEGER, whole, True
    is_exact = fits and abs(whole) <= 2**53 and 0 <= scale < len(POWERS_OF_TEN)
    return FLOAT, bits_of_float(rough / 10.0 ** float(scale)), is_exact


def spelled_out(cells: Cells) -> Cells:
    used = cells.cells[: cells.bounds[-1]]
    binary = np.flatnonzero(used["kind"] >= UUID_BYTES)
    if not len(binary):
        return cells
    room = 3 * int((used["length"][binary] & 0xFF).sum()) + 32 * len(binary) + len(PADDING)
    data = np.concatenate([cells.data, np.zeros(room, np.uint8)])
    _spell(data, len(cells.data), used, binary, np.empty(MAX_DECIMAL_BYTES, np.int64))
    return cells._replace(data=data)


@inlined
def _put_uuid(data: Array, source: int, position: int) -> int:
    for byte in range(16):
        data[position] = _MINUS
        position += byte == 4 or byte == 6 or byte == 8 or byte == 10
        data[position] = _HEX[data[source + byte] >> 4]
        data[position + 1] = _HEX[data[source + byte] & 0xF]
        position += 2
    return position


@inlined
def _put_digits_before(data: Array, position: int, number: int, count: int) -> int:
    for at in range(position - 1, position - 1 - count, -1):
        data[at], number = _ZERO + number % 10, number // 10
    return position - count


@inlined
def _put_decimal(
    data: Array, source: int, size: int, scale: int, position: int, magnitude: Array
) -> tuple[int, int]:
    """Write digits and an exponent after `position`; give where they start and end."""
    is_negative = data[source] >= 0x80
    carry = signed(is_negative)
    for at in range(size - 1, -1, -1):
        carry += data[source + at] ^ (0xFF if is_negative else 0)
        magnitude[at], carry = carry & 0xFF, carry >> 8
    first, start = 0, position + 3 * size + 12
    end = start
    while first < size:
        rest = 0
        for at in range(first, size):
            magnitude[at], rest = divmod(rest << 8 | magnitude[at], _BILLION)
        start = _put_digits_before(data, start, rest, 9)
        while first < size and not magnitude[first]:
            first += 1
    while start < end - 1 and data[start] == _ZERO:
        start += 1
    while scale > 0 and start < end - 1 and data[end - 1] == _ZERO:
        scale, end = scale - 1, end - 1
    if scale:
        data[end], data[end + 1] = _E, _MINUS if scale > 0 else _ZERO
        end = _put_digits_before(data, end + 5, abs(scale), 3) + 3
    data[start - 1] = _MINUS
    return start - is_negative, end


@kernel
def _spell(data: Array, position: int, cells: Array, binary: Array, magnitude: Array) -> None:
    for at in binary:
        cell, start = cells[at], position
        source, length = cell["value"], signed(cell["length"])
        if cell["kind"] == UUID_BYTES:
            position = _put_uuid(data, source, position)
        else:
            start, position = _put_decimal(
                data, source, length & 0xFF, length >> 8, start, magnitude
            )
        cell["kind"] = TEXT if cell["kind"] == UUID_BYTES else NUMERAL
        cell["value"], cell["length"] = start, position - start
