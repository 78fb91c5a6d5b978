"""Decoders of Protobuf events."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from streamgrad.codecs.frames import NO_FRAMES, with_frame
from streamgrad.codecs.payloads import Headers, decode_payloads
from streamgrad.codecs.protobuf.descriptors import Descriptor, message_at, split_frame
from streamgrad.codecs.protobuf.kernel import TO_REWRITE, Scratch, decode_messages
from streamgrad.codecs.protobuf.plan import UINT64, Found, Plan
from streamgrad.codecs.protobuf.scalars import HUGE
from streamgrad.codecs.schema_finder import failed_events, other_format
from streamgrad.codecs.wire import BARE, frame_of, is_registry_frame
from streamgrad.events import reasons
from streamgrad.events.cells import NUMERAL, PADDING, Cells, Payloads
from streamgrad.events.paths import FieldTree

_DIGITS = 20  # of the largest unsigned number


class FramedProtobuf:
    """Decodes each event as the message that its frame names."""

    def __init__(self, tree: FieldTree) -> None:
        self._cells_an_event, self._plan, self._frames = len(tree.fields), Plan(tree), NO_FRAMES
        self._messages: dict[bytes, Descriptor] = {}
        self._take_plan()

    def frame_of(self, payload: bytes) -> bytes:
        return BARE if BARE in self._messages else split_frame(payload)[0]

    def add(self, frame: bytes, schema: Any) -> Found:
        found = self._plan.add(message := message_at(schema, frame))
        self._messages[frame], self._frames = message, with_frame(self._frames, frame, found.root)
        self._take_plan()
        return found

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        cells = self._decode(payloads)
        if unusual := np.flatnonzero(cells.status == TO_REWRITE).tolist():
            payloads = list(payloads)
            for event in unusual:
                payloads[event] = self._rewritten(payloads[event] or b"")
            cells = self._decode(payloads)
            cells.status[cells.status == TO_REWRITE] = reasons.BAD_PROTOBUF
        return _spelled_out(cells) if self._may_be_huge else cells

    def parse(self, payload: bytes) -> Any:
        """By the protobuf library. Raises its DecodeError."""
        frame = self.frame_of(payload)
        return GetMessageClass(self._messages[frame]).FromString(payload[len(frame) :])

    def _take_plan(self) -> None:
        tables = self._plan.tables()
        self._run = partial(decode_messages, self._frames, tables, Scratch.of(self._plan.slots))
        self._may_be_huge = UINT64 in tables.steps["op"]

    def _decode(self, payloads: Payloads) -> Cells:
        return decode_payloads(payloads, self._run, self._cells_an_event, bytes(self._plan.symbols))

    def _rewritten(self, payload: bytes) -> bytes:
        with suppress(DecodeError):
            message = self.parse(payload)
            message.DiscardUnknownFields()
            return self.frame_of(payload) + bytes(message.SerializePartialToString())
        return payload


class BareProtobuf(FramedProtobuf):
    def __init__(self, schema: Any, tree: FieldTree) -> None:
        super().__init__(tree)
        self.add(BARE, schema)

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        cells = super().decode(payloads)
        for event in failed_events(cells):
            is_framed = is_registry_frame(frame_of(payloads[event] or b""))
            cause = reasons.FRAMED if is_framed else other_format(payloads[event])
            cells.status[event] = cause or cells.status[event]
        return cells


def _spelled_out(cells: Cells) -> Cells:
    """Numbers past a signed integer's reach become their digits, as in other formats."""
    used = cells.cells[: cells.bounds[-1]]
    if not len(huge := np.flatnonzero(used["kind"] == HUGE)):
        return cells
    digits = used["value"][huge].view(np.uint64).astype(f"S{_DIGITS}")
    used["kind"][huge], used["length"][huge] = NUMERAL, np.char.str_len(digits)
    used["value"][huge] = len(cells.data) + _DIGITS * np.arange(len(huge))
    data = bytearray().join([cells.data.data, digits.tobytes(), PADDING])
    return cells._replace(data=np.frombuffer(data, np.uint8))
