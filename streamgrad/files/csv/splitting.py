"""Finds the values in delimited text. Nothing is copied: quoted ones are unescaped in place."""

from typing import NamedTuple

import numpy as np

from streamgrad.events.cells import PADDING
from streamgrad.jit import (
    MASK_BYTES,
    Array,
    bytes_within,
    inlined,
    kernel,
    trailing_zeros,
    unsigned,
    without_lowest,
)

SPAN = np.dtype([("start", "i4"), ("length", "i4")])
WHOLE, RAGGED, STRAY_QUOTE = range(3)
_QUOTE, _SPACE, _TAB, _NEWLINE, _RETURN = b'" \t\n\r'


class Split(NamedTuple):
    """The sound rows up to `end`. The next is unfinished, unless it has a `fault`."""

    data: Array
    spans: Array  # by row and column
    end: int
    fault: int
    fault_at: int  # where a ragged row ends, or where a stray quote is
    columns: int  # of a ragged row


def split_rows(text: bytes, delimiter: str, width: int) -> Split:
    """Rows with nothing but blanks are left out, whatever their width."""
    data = np.frombuffer(bytearray().join([text, PADDING]), np.uint8)
    spans = np.empty(len(text) + 1, SPAN)
    count, *outcome = _split(data, len(text), ord(delimiter), width, spans)
    return Split(data, spans[:count].reshape(-1, width), *outcome)


@inlined
def _marks(data: Array, position: int, delimiter: int) -> int:
    return (
        bytes_within(data, position, delimiter, delimiter)
        | bytes_within(data, position, _QUOTE, _QUOTE)
        | bytes_within(data, position, _NEWLINE, _NEWLINE)
        | bytes_within(data, position, _RETURN, _RETURN)
    )


@inlined
def _opens_value(data: Array, start: int, quote: int) -> bool:
    """A quote after anything but spaces is just a character, as in 5" disk."""
    while quote > start and data[unsigned(quote - 1)] == _SPACE:
        quote -= 1
    return quote == start


@inlined
def _unquote(data: Array, start: int, size: int) -> tuple[int, int]:
    """From after an opening quote: where the text now ends, and the position after the closer."""
    read = written = start
    while read < size:
        run = trailing_zeros(bytes_within(data, read, _QUOTE, _QUOTE))
        if written < read:
            for at in range(min(run, size - read)):
                data[unsigned(written + at)] = data[unsigned(read + at)]
        read, written = read + run, written + run
        if run < MASK_BYTES:
            if data[unsigned(read + 1)] != _QUOTE:
                return written, read + 1
            data[unsigned(written)] = _QUOTE
            read, written = read + 2, written + 1
    return written, size


@inlined
def _read_quoted(data: Array, start: int, size: int, delimiter: int) -> tuple[int, int]:
    """Where the text ends, and the mark after it: `size` if there is none yet, -1 for a stray."""
    inner_end, after = _unquote(data, start, size)
    end, has_tail = inner_end, False
    while after < size:
        byte = data[unsigned(after)]
        if byte == delimiter or byte == _NEWLINE or byte == _RETURN:
            break
        data[unsigned(end)], has_tail = byte, has_tail or byte != _SPACE
        end, after = end + 1, after + 1
    # Over several lines, it is more likely that a lone quote has met the next one.
    for at in range(start, inner_end if has_tail else start):
        if data[at] == _NEWLINE:
            return end, -1
    return end, after


@inlined
def _is_blank(data: Array, spans: Array) -> bool:
    for span in spans:
        for at in range(span["start"], span["start"] + span["length"]):
            if data[at] != _SPACE and not _TAB <= data[at] <= _RETURN:
                return False
    return True


@kernel
def _split(
    data: Array, size: int, delimiter: int, width: int, spans: Array
) -> tuple[int, int, int, int, int]:
    """Give the count of spans in sound rows, and then the last four fields of a `Split`."""
    count = sound = start = row_start = origin = 0
    marks = _marks(data, origin, delimiter)
    while True:
        while not marks:
            origin += MASK_BYTES
            if origin >= size:
                return sound, row_start, WHOLE, 0, 0
            marks = _marks(data, origin, delimiter)
        end = mark = origin + trailing_zeros(marks)
        marks = without_lowest(marks)
        if data[unsigned(mark)] == _QUOTE:
            if not _opens_value(data, start, mark):
                continue
            start = mark + 1
            end, mark = _read_quoted(data, start, size, delimiter)
            if mark < 0 or mark == size:
                return sound, row_start, STRAY_QUOTE if mark < 0 else WHOLE, start - 1, 0
            origin, marks = mark + 1, _marks(data, mark + 1, delimiter)
        span = spans[unsigned(count)]
        span["start"], span["length"] = start, end - start
        count, start = count + 1, mark + 1
        if data[unsigned(mark)] != delimiter:
            # In a table of one column, "" is how a row with no value is written.
            is_quoted = width == 1 and data[unsigned(max(span["start"] - 1, 0))] == _QUOTE
            if _is_blank(data, spans[sound:count]) and not (is_quoted and count - sound == 1):
                count = sound
            elif count - sound != width:
                return sound, row_start, RAGGED, mark, count - sound
            sound, row_start = count, start
