"""Hashing and validating UTF-8 bytes, in kernels.

Stored models depend on these hashes: changing one is a new format version.
"""

import numpy as np

from streamgrad.events.cells import PADDING
from streamgrad.jit import (
    Array,
    inlined,
    kernel,
    load_word,
    shift_right,
    signed,
    subroutine,
    unsigned,
)

HIGH_BITS = 0x8080808080808080 - 2**64
_MIXER_1 = 0xBF58476D1CE4E5B9 - 2**64
_MIXER_2 = 0x94D049BB133111EB - 2**64
_A, _Z = b"AZ"
LOWER_CASE = 0x20
EVERY_BYTE = 0x0101010101010101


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
def trimmed(data: Array, start: int, length: int) -> tuple[int, int]:
    while length and data[unsigned(start)] <= 0x20:
        start += 1
        length -= 1
    while length and data[unsigned(start + length - 1)] <= 0x20:
        length -= 1
    return start, length


@inlined
def _capitals(word: int) -> int:
    """`LOWER_CASE` in each byte that is a letter from A to Z."""
    low = unsigned(word & ~HIGH_BITS)  # a signed sum is taken never to reach the top bit
    from_a, past_z = unsigned((0x80 - _A) * EVERY_BYTE), unsigned((0x7F - _Z) * EVERY_BYTE)
    return shift_right(signed(low + from_a) & ~signed(low + past_z) & ~word & HIGH_BITS, 2)  # type: ignore[no-any-return]


@inlined
def lower_case(word: int) -> int:
    return word | _capitals(word)


@inlined
def hash_in_case(data: Array, start: int, length: int, lowered: int) -> tuple[int, bool]:
    """The hash, with A to Z in lower case if `lowered` has all bits; and whether all is ASCII."""
    state, seen = (length + 1) * _MIXER_2, 0
    while length > 8:
        word = load_word(data, start)
        state, seen = mix(state ^ (word | _capitals(word) & lowered)), seen | word
        start += 8
        length -= 8
    word = first_bytes(data, start, length) if length else 0
    return mix(state ^ (word | _capitals(word) & lowered)), (seen | word) & HIGH_BITS == 0


@inlined
def hash_bytes(data: Array, start: int, length: int) -> int:
    return hash_in_case(data, start, length, 0)[0]


@kernel
def _hash_buffer(data: Array, length: int) -> int:
    return hash_bytes(data, 0, length)


def padded(text: str | bytes) -> tuple[Array, int]:
    """Text as a buffer that kernels can read, and its length."""
    encoded = text.encode(errors="replace") if isinstance(text, str) else text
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


@inlined
def put_character(data: Array, position: int, point: int) -> int:
    size = 1 if point < 0x80 else 2 if point < 0x800 else 3 if point < 0x10000 else 4
    for at in range(position + size - 1, position, -1):
        data[at] = 0x80 | point & 0x3F
        point >>= 6
    data[position] = point if size == 1 else (0xFF00 >> size) & 0xFF | point
    return position + size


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
