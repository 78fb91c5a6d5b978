"""What all decoders share: joining payloads into one buffer, and making room for their cells."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import msgspec
import numpy as np

from streamgrad.events.cells import CELL, PADDING, Cells, Payloads
from streamgrad.jit import Array, kernel, signed, unsigned

OUT_OF_ROOM = -1
_EVENTS_A_SLICE = 2000
_PACKER = msgspec.msgpack.Encoder()
_NIL, _BYTES_8, _BYTES_32, _ARRAY_16 = 0xC0, 0xC4, 0xC6, 0xDC
Headers = Callable[[int], Any]  # an event's Kafka headers, by its position
DecodeKernel = Callable[[Array, Array, Array, Array, Array, Array], int]


class Decoder(Protocol):
    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        """Decode events. None is a tombstone. May raise `Unavailable`."""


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
