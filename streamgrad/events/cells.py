"""Cells: the values that the config asks for, in the one shape that every decoder writes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from streamgrad.errors import DataError
from streamgrad.jit import MASK_BYTES, Array, inlined, kernel, signed, unsigned

# `key` is the hash of the map keys between the field and the value, or 0.
CELL = np.dtype([("value", "i8"), ("key", "i8"), ("length", "i4"), ("field", "i2"), ("kind", "i2")])

MISSING = -2  # what a cell may turn out to be when it is read
INTEGER = 0
FLOAT = 1  # `value` holds the bits
TIME = 2  # microseconds since 1970, UTC
TEXT = 3  # `length` bytes of the buffer, from `value`
NUMERAL = 4  # as TEXT, but known to be a number

PADDING = bytes(2 * MASK_BYTES)  # so that kernels may load past the end of the last value
OUT_OF_ROOM = -1
CELLS_A_SLICE = 80_000  # of a table, so that a slice is still in the cache when it is featurized

_EVENTS_A_SLICE = 2000
_PACKER = msgspec.msgpack.Encoder()
_NIL, _BYTES_8, _BYTES_32, _ARRAY_16 = 0xC0, 0xC4, 0xC6, 0xDC


class Cells(NamedTuple):
    """Event i has `cells[bounds[i]:bounds[i + 1]]`, unless `status[i]` gives a reason why not."""

    data: Array
    cells: Array
    bounds: Array
    status: Array


Payloads = Sequence[bytes | None]
Headers = Callable[[int], Any]  # an event's Kafka headers, by its position
DecodeKernel = Callable[[Array, Array, Array, Array, Array, Array], int]


class Decoder(Protocol):
    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        """Decode events. None is a tombstone. May raise `Unavailable`."""


@inlined
def put_cell(
    cells: Array, at: int, field: int, key: int, kind: int, value: int, length: int
) -> None:
    cell = cells[at]
    cell["value"] = value
    cell["key"] = key
    cell["length"] = length
    cell["field"] = field
    cell["kind"] = kind


def text_cells(field: int, texts: Sequence[str]) -> tuple[Array, Array]:
    """A buffer and its cells, for values that come from Python."""
    encoded = [text.encode(errors="replace") for text in texts]
    cells = np.zeros(len(encoded), CELL)
    cells["length"] = lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    cells["value"], cells["field"], cells["kind"] = np.cumsum(lengths) - lengths, field, TEXT
    return np.frombuffer(bytearray().join([*encoded, PADDING]), np.uint8), cells


def decode_slices(decoder: Decoder, payloads: Payloads) -> Iterator[Cells]:
    for start in range(0, len(payloads), _EVENTS_A_SLICE):
        yield decoder.decode(payloads[start : start + _EVENTS_A_SLICE])


def decode_payloads(
    payloads: Payloads, run: DecodeKernel, cells_per_event: int, prefix: bytes = b""
) -> Cells:
    """Join payloads behind `prefix`, then `run(data, starts, lengths, cells, bounds, status)`."""
    count = len(payloads)
    starts, lengths = np.empty((2, count), np.int64)
    bounds, status = np.empty(count + 1, np.int64), np.empty(count, np.uint8)
    room = count * cells_per_event + 16
    while True:  # joined anew each time, since a decoder may rewrite text in place
        # MessagePack gives the bytes and their lengths in a third of the time of `join` and `len`.
        _PACKER.encode_into(payloads, joined := bytearray(prefix), len(prefix))
        joined += PADDING
        data, cells = np.frombuffer(joined, np.uint8), np.empty(room, CELL)
        _find_payloads(data, len(prefix), starts, lengths)
        if run(data, starts, lengths, cells, bounds, status) != OUT_OF_ROOM:
            return Cells(data, cells, bounds, status)
        room *= 4


@kernel
def _find_payloads(data: Array, position: int, starts: Array, lengths: Array) -> None:
    """Walk a MessagePack array of byte strings. A nil gets the length -1."""
    position += 1 if data[position] < _ARRAY_16 else 3 if data[position] == _ARRAY_16 else 5
    for event in range(len(starts)):
        tag, length = signed(data[unsigned(position)]), 0
        start = position + 1
        if tag != _NIL:
            if not _BYTES_8 <= tag <= _BYTES_32:
                raise TypeError("a payload is neither bytes nor None")
            start += 1 << tag - _BYTES_8
            for at in range(position + 1, start):
                length = length << 8 | data[unsigned(at)]
        starts[event], lengths[event] = start, -1 if tag == _NIL else length
        position = start + length


def encode_json(events: Iterable[Mapping[str, Any]]) -> list[bytes]:
    """Python values as JSON events: the way in for whatever has no decoder of its own."""
    return list(map(JSON_ENCODER.encode, events))


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]")).replace("NaT", "")
    if isinstance(value, np.timedelta64):
        return value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta):  # a subclass, such as pandas' Timedelta
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, datetime):  # a subclass, such as pandas' Timestamp
        return value.isoformat().replace("NaT", "")
    if type(value).__name__ == "NAType":  # pandas' missing value
        return None
    raise DataError(f"an event holds a {type(value).__name__}; use numbers, text, lists and dicts")


JSON_ENCODER = msgspec.json.Encoder(enc_hook=_plain_value, decimal_format="number")
