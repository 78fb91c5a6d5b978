"""Reads Protobuf's single values. A position of -1 says that one is damaged or cut short."""

from typing import Any

import numpy as np

from streamgrad.codecs.protobuf import plan as ops
from streamgrad.events.cells import FLOAT, INTEGER, TEXT, TIME
from streamgrad.events.reasons import MAX_DEPTH
from streamgrad.events.text import hash_bytes
from streamgrad.events.values.times import MICROS_A_SECOND
from streamgrad.jit import (
    Array,
    bits_of_float,
    float32_from_bits,
    inlined,
    load_word,
    low_half,
    shift_right,
    signed,
    store_word,
    subroutine,
    unsigned,
)

HUGE = 100  # the kind of a cell whose unsigned value has yet to be spelled out
_MOST_SECONDS = 315_576_000_000
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))


@inlined
def read_varint(data: Array, position: int, end: int) -> tuple[int, int]:
    """The buffer's padding covers the ten bytes that it may read."""
    byte = signed(data[unsigned(position)])
    value, shift = byte & 0x7F, 7
    position += 1
    while byte & 0x80:
        if shift == 70:
            return 0, -1
        byte = signed(data[unsigned(position)])
        value |= (byte & 0x7F) << shift
        shift += 7
        position += 1
    return value, position if position <= end else -1


@inlined
def read_raw(wire: int, data: Array, position: int, end: int) -> tuple[int, int]:
    """A number's bits, or else a length; and the position after the whole value."""
    if wire == ops.VARINT or wire == ops.DELIMITED:
        value, position = read_varint(data, position, end)
        if wire == ops.VARINT or position < 0:
            return value, position
        return value, position + value if 0 <= value <= end - position else -1
    size = 8 if wire == ops.EIGHT_BYTES else 4 if wire == ops.FOUR_BYTES else end + 1
    return load_word(data, position), position + size if position + size <= end else -1


@subroutine
def skip_group(data: Array, position: int, end: int) -> int:
    depth = 1
    while 0 < depth <= MAX_DEPTH and position >= 0:
        tag, position = read_varint(data, position, end)
        if tag & 7 == ops.GROUP_START or tag & 7 == ops.GROUP_END:
            depth += 1 if tag & 7 == ops.GROUP_START else -1
        elif position >= 0:
            position = read_raw(tag & 7, data, position, end)[1]
    return -1 if depth else position


@inlined
def as_number(op: int, raw: int) -> tuple[int, int]:
    """A cell's kind and value."""
    if op == ops.INT64 or op == ops.DOUBLE:
        return INTEGER if op == ops.INT64 else FLOAT, raw
    if op == ops.INT32 or op == ops.SFIXED32 or op == ops.ENUM:
        return INTEGER, low_half(raw)
    if op == ops.UINT64 or op == ops.BOOL:
        return (
            HUGE if raw < 0 and op == ops.UINT64 else INTEGER,
            raw if op == ops.UINT64 else signed(raw != 0),
        )
    if op == ops.FLOAT:
        return FLOAT, bits_of_float(np.float64(float32_from_bits(raw)))
    raw = raw if op == ops.SINT64 else raw & 0xFFFFFFFF
    return INTEGER, raw if op == ops.UINT32 else shift_right(raw, 1) ^ -(raw & 1)


@inlined
def as_symbol(steps: Array, step: Any, number: int) -> tuple[int, int, int]:
    """A cell's kind, value and length. A number that the enum does not know stays one."""
    first, stop = signed(step["to"]), signed(step["to"] + step["size"])
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if steps[middle]["number"] <= number else (first, middle)
    if steps[first]["number"] != number:
        return INTEGER, number, 0
    return TEXT, signed(steps[first]["to"]), signed(steps[first]["size"])


@subroutine
def read_time(op: int, data: Array, position: int, end: int) -> tuple[int, int]:
    """A Timestamp's or a Duration's kind and value; the kind is -1 if it is damaged."""
    seconds = nanos = 0
    while 0 <= position < end:
        tag, position = read_varint(data, position, end)
        if position >= 0:
            raw, position = read_raw(tag & 7, data, position, end)
            seconds = raw if tag == 1 << 3 else seconds
            nanos = low_half(raw) if tag == 2 << 3 else nanos
    if position < 0 or not -_MOST_SECONDS <= seconds <= _MOST_SECONDS:
        return -1, 0
    if op == ops.TIMESTAMP:
        return TIME, seconds * MICROS_A_SECOND + nanos // 1000
    return FLOAT, bits_of_float((seconds * MICROS_A_SECOND + int(nanos / 1000)) / MICROS_A_SECOND)


@subroutine
def hash_of_number(op: int, raw: int, room: Array) -> int:
    """Of a map's key, as JSON spells it."""
    kind, value = as_number(op, raw)
    if op == ops.BOOL:
        store_word(room, 0, _TRUE if value else _FALSE)
        return hash_bytes(room, 0, 4 if value else 5)
    is_negative, start = value < 0 and kind != HUGE, 24
    rest = unsigned(-value if is_negative else value)
    while rest or start == 24:
        start -= 1
        room[start], rest = 48 + signed(rest % unsigned(10)), rest // unsigned(10)
    room[start - 1] = ord("-")
    return hash_bytes(room, start - is_negative, 24 - start + is_negative)
