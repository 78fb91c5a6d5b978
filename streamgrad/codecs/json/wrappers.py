"""Objects that wrap one value, as the JSON of Avro, MongoDB, DynamoDB and Debezium has them."""

import base64
import re
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

import numpy as np

from streamgrad.events.reasons import MAX_DEPTH
from streamgrad.events.text import LOWER_CASE, first_bytes
from streamgrad.events.values.binary import read_decimal
from streamgrad.events.values.logical_types import MAX_SCALE, python_decimal
from streamgrad.events.values.numerals import is_digit, read_digits
from streamgrad.jit import Array, inlined, subroutine

_STRING, _NUMBER, _TRUTH, _OBJECT, _ARRAY = (1 << bit for bit in range(5))
_TYPES = {str: _STRING, int: _NUMBER, float: _NUMBER, bool: _TRUTH, dict: _OBJECT, list: _ARRAY}
# The only key of a wrapper, and what it may hold. An Avro type's full name may hold anything.
_WRAPPERS = (
    dict.fromkeys(("int", "long", "float", "double"), _NUMBER)
    | {"string": _STRING, "bytes": _STRING, "boolean": _TRUTH, "array": _ARRAY, "map": _OBJECT}
    | dict.fromkeys(("$numberInt", "$numberLong", "$numberDouble", "$numberDecimal"), _STRING)
    | {"$oid": _STRING, "$uuid": _STRING, "$date": _STRING | _NUMBER | _OBJECT}
    | {"S": _STRING, "N": _STRING, "BOOL": _TRUTH, "M": _OBJECT}
    | dict.fromkeys(("L", "SS", "NS"), _ARRAY)
)
_NO_VALUE = {"NULL": True}  # DynamoDB's
_FULL_NAME = re.compile(r"\w[\w.]*\.[A-Z]\w*", re.ASCII)
_BASE_64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]=)?")

NOT_A_WRAPPER, WRAPS_VALUE, WRAPS_NOTHING = range(3)
_QUOTE, _BACKSLASH, _COMMA, _COLON, _DOT, _MINUS, _EQUALS, _OPEN, _CLOSE = b'"\\,:.-={}'
_A, _Z, _CAPITAL_A, _CAPITAL_Z, _UNDERSCORE = b"azAZ_"
_SCALE, _VALUE, _NULL, _TRUE = (
    int.from_bytes(word, "little") for word in (b'"scale"', b'"value"', b"NULL", b"true")
)
_TABLE = np.array(
    [
        (int.from_bytes(key.encode()[:8], "little"), len(key), held)
        for key, held in _WRAPPERS.items()
    ]
)
_TYPE_BY_FIRST_BYTE = np.zeros(256, np.uint8)
for _bytes, _type in {b'"': str, b"-0123456789": int, b"tf": bool, b"{": dict, b"[": list}.items():
    _TYPE_BY_FIRST_BYTE[list(_bytes)] = _TYPES[_type]
_SEXTETS = np.full(256, -1, np.int8)
_SEXTETS[list(f"{ascii_uppercase}{ascii_lowercase}{digits}+/".encode())] = range(64)


def without_wrapper(value: Any) -> Any:
    """What a wrapper holds, or any other value as it is.

    >>> [without_wrapper(v) for v in ({"long": 7}, {"long": "way"}, {"scale": 1, "value": "Tw=="})]
    [7, {'long': 'way'}, Decimal('7.9')]
    """
    if type(value) is not dict:
        return value
    if list(value) == ["scale", "value"]:
        scale, text = value.values()
        is_scale = type(scale) is int and abs(scale) <= MAX_SCALE
        if is_scale and type(text) is str and text and _BASE_64.fullmatch(text):
            return python_decimal(base64.b64decode(text), scale)
    if len(value) != 1:
        return value
    ((key, held),) = value.items()
    if _WRAPPERS.get(key, 0) & _TYPES.get(type(held), 0) or _FULL_NAME.fullmatch(str(key)):
        return without_wrapper(held)
    return None if value == _NO_VALUE and held is True else value


def without_inner_wrappers(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH or type(value) not in (dict, list):
        return value
    if type(value) is list:
        return [without_inner_wrappers(without_wrapper(item), depth + 1) for item in value]
    nested = (key for key, held in value.items() if type(held) in (dict, list))
    return value | {k: without_inner_wrappers(without_wrapper(value[k]), depth + 1) for k in nested}


@inlined
def _is_full_name(data: Array, start: int, stop: int) -> bool:
    last_part = start
    for at in range(start, stop):
        is_letter = _A <= data[at] | LOWER_CASE <= _Z or data[at] == _UNDERSCORE
        if data[at] == _DOT and at > start:
            last_part = at + 1
        elif not (is_letter or is_digit(data[at])):
            return False
    return start < last_part < stop and _CAPITAL_A <= data[last_part] <= _CAPITAL_Z


@inlined
def _is_last_member(data: Array, position: int, end: int) -> bool:
    """From the start of a member's value. The decoder finds any fault in the JSON afterwards."""
    depth, in_string = 0, False
    while position < end:
        byte = data[position]
        if in_string:
            in_string, position = byte != _QUOTE, position + (byte == _BACKSLASH)
        elif byte == _QUOTE:
            in_string = True
        elif depth == 0 and (byte == _COMMA or byte == _CLOSE):
            return byte == _CLOSE  # type: ignore[no-any-return]
        else:  # square brackets differ from braces as capitals do from small letters
            depth += 1 if byte | LOWER_CASE == _OPEN else -1 if byte | LOWER_CASE == _CLOSE else 0
        position += 1
    return False


@subroutine
def kind_of_wrapper(data: Array, start: int, stop: int, value: int, end: int) -> int:
    """Of an object whose first key lies from `start` to `stop`, with its value at `value`."""
    if stop == start or value >= end:
        return NOT_A_WRAPPER
    head, kind = first_bytes(data, start, stop - start), NOT_A_WRAPPER
    for row in range(len(_TABLE)):
        is_key = _TABLE[row, 0] == head and _TABLE[row, 1] == stop - start
        if is_key and _TABLE[row, 2] & _TYPE_BY_FIRST_BYTE[data[value]]:
            kind = WRAPS_VALUE
    if head == _NULL and first_bytes(data, value, 4) == _TRUE:
        kind = WRAPS_NOTHING
    elif _is_full_name(data, start, stop):
        kind = WRAPS_VALUE
    return kind if kind != NOT_A_WRAPPER and _is_last_member(data, value, end) else NOT_A_WRAPPER


@inlined
def _after(data: Array, position: int, end: int, word: int, length: int) -> int:
    """The position after these bytes and the white space around them; `end` if they are not."""
    while position < end and data[position] <= 0x20:
        position += 1
    if position + length > end or first_bytes(data, position, length) != word:
        return end
    position += length
    while position < end and data[position] <= 0x20:
        position += 1
    return position


@subroutine
def read_scaled_decimal(data: Array, position: int, end: int) -> tuple[int, int, int]:
    """Debezium's {"scale": 2, "value": "AxY="}: its kind, value and end, or -1 for that."""
    position = _after(data, _after(data, position + 1, end, _SCALE, 7), end, _COLON, 1)
    if position == end:
        return 0, 0, -1
    first = position + (data[position] == _MINUS)
    scale, after = read_digits(data, first, min(first + 3, end), 0)
    scale = -scale if first > position else scale
    position = _after(data, _after(data, after, end, _COMMA, 1), end, _VALUE, 7)
    start = stop = _after(data, position, end, _COLON, 1) + 1
    while stop < end and _SEXTETS[data[stop]] >= 0:
        stop += 1
    quote = stop
    while quote < min(stop + 2, end) and data[quote] == _EQUALS:
        quote += 1
    is_text = stop > start and (quote - start) % 4 == 0 and data[start - 1] == _QUOTE == data[quote]
    closer = _after(data, quote, end, _QUOTE, 1)
    if (
        not is_text
        or after == first
        or abs(scale) > MAX_SCALE
        or closer == end
        or data[closer] != _CLOSE
    ):
        return 0, 0, -1
    bits = count = size = 0
    for at in range(start, stop):
        bits, count = (bits << 6 | _SEXTETS[data[at]]) & 0xFFFF, count + 6
        if count >= 8:
            count -= 8
            data[start + size], size = bits >> count & 0xFF, size + 1
    kind, value, _ = read_decimal(data, start, size, scale)
    return kind, value, closer + 1
