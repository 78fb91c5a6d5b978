"""Cells: the values that the config asks for, in the one shape that every decoder writes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from streamgrad.compiled import Array, inlined
from streamgrad.errors import DataError

# `key` is the hash of the map keys between the field and the value, or 0.
CELL = np.dtype([("value", "i8"), ("key", "i8"), ("length", "i4"), ("field", "i2"), ("kind", "i2")])

INTEGER = 0
FLOAT = 1  # `value` holds the bits
TIME = 2  # microseconds since 1970, UTC
TEXT = 3  # `length` bytes of the buffer, from `value`
NUMERAL = 4  # as TEXT, but known to be a number

PADDING = bytes(16)
OUT_OF_ROOM = -1


class Cells(NamedTuple):
    """Event i has `cells[bounds[i]:bounds[i + 1]]`, unless `status[i]` gives a reason why not."""

    data: Array
    cells: Array
    bounds: Array
    status: Array


Payloads = Sequence[bytes | None]
Headers = Callable[[int], Any]  # an event's Kafka headers, by its position
DecodeKernel = Callable[[Array, int, Array, Array, Array, Array], int]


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


def decode_payloads(
    payloads: Payloads, run: DecodeKernel, cells_per_event: int, prefix: bytes = b""
) -> Cells:
    """Join payloads behind `prefix`, then `run(data, start, lengths, cells, bounds, status)`."""
    count = len(payloads)
    try:
        lengths = np.fromiter(map(len, payloads), np.int64, count)  # type: ignore[arg-type]
    except TypeError:
        lengths = np.array([-1 if p is None else len(p) for p in payloads], np.int64)
        payloads = [payload or b"" for payload in payloads]
    joined = bytearray().join([prefix, *payloads, PADDING])  # type: ignore[list-item]
    bounds, status = np.empty(count + 1, np.int64), np.empty(count, np.uint8)
    room = count * cells_per_event + 16
    while True:
        data, cells = np.frombuffer(joined, np.uint8), np.empty(room, CELL)
        if run(data, len(prefix), lengths, cells, bounds, status) != OUT_OF_ROOM:
            return Cells(data, cells, bounds, status)
        # A decoder may have rewritten text in place.
        joined = bytearray().join([prefix, *payloads, PADDING])  # type: ignore[list-item]
        room *= 4


def encode_json(events: Iterable[Mapping[str, Any]]) -> list[bytes]:
    """Python values as JSON events: the way in for whatever has no decoder of its own."""
    return list(map(JSON_ENCODER.encode, events))


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]")).replace("NaT", "")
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
