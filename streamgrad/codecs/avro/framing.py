"""Decoders that find each Avro event's schema, and say why if framing and config disagree."""

import io
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import fastavro
import numpy as np

from streamgrad.codecs.avro.decoder import AvroDecoder, FramedAvro
from streamgrad.codecs.avro.plan import Plan
from streamgrad.codecs.avro.schemas import column_name, fingerprint_frame, parse_schema
from streamgrad.codecs.payloads import Headers
from streamgrad.codecs.wire import (
    BARE,
    ID_FRAME_BYTES,
    SINGLE_OBJECT,
    UnusableSchema,
    Wire,
    frame_of,
    header_frame,
    id_frame,
    is_registry_frame,
    with_frames,
)
from streamgrad.errors import ConfigError
from streamgrad.events import reasons
from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.paths import FieldTree

# Gives None for an unknown frame, and may raise UnusableSchema.
LookUp = Callable[[bytes], Any]


class BareDecoder(AvroDecoder):
    """Also reads single-object events of its schema, whose ten-byte frame cannot be chance."""

    def __init__(self, schema: Any, tree: FieldTree, is_certain: bool) -> None:
        super().__init__(schema, tree)
        self.add(fingerprint_frame(schema), schema)
        self._is_certain = is_certain
        self._as_framed = FramedAvro(FieldTree([]))
        self._as_framed.add(b"\0\0", schema, ID_FRAME_BYTES)
        self._as_framed.refuse(id_frame(0))

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        cells = super().decode(payloads)
        for event in _failed(cells):
            if cells.status[event] != reasons.FRAMED:
                cells.status[event] = _other_format(payloads[event]) or cells.status[event]
        return cells

    def run(self, *arrays: Any) -> int:
        # A framed event can by chance read as a whole bare one, with nonsense for values.
        *others, status = arrays
        self._as_framed.run(*others, as_framed := np.empty_like(status))
        outcome = super().run(*arrays)
        is_framed = as_framed == reasons.OK
        status[is_framed & (status != reasons.OK) if self._is_certain else is_framed] = (
            reasons.FRAMED
        )
        return outcome


class FramedDecoder:
    def __init__(
        self, tree: FieldTree, look_up: LookUp, on_plan: Callable[[Plan], None] | None = None
    ) -> None:
        self._avro = FramedAvro(tree)
        self._look_up = look_up
        self._on_plan = on_plan
        self._known: set[bytes] = set()
        self._unusable: set[bytes] = set()
        self._reads_headers = False  # they cost time, so not before an event has needed them

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        if headers and self._reads_headers:
            payloads = with_frames(payloads, list(map(headers, range(len(payloads)))))
        cells = self._avro.decode(payloads)
        if not (failed := _failed(cells)):
            return cells
        if headers and not self._reads_headers and any(header_frame(headers(e)) for e in failed):
            self._reads_headers = True
            return self.decode(payloads, headers)
        frames = {event: frame_of(payloads[event] or b"") for event in failed}
        new = [frame for frame in dict.fromkeys(frames.values()) if self._learn(frame)]
        cells = self._avro.decode(payloads) if new else cells
        for event, frame in frames.items():
            if cells.status[event] == reasons.NOT_FRAMED:
                cells.status[event] = _other_format(payloads[event]) or self._why_not(frame)
        return cells

    def _learn(self, frame: bytes) -> bool:
        """Say whether this frame's events have just become readable."""
        if frame == BARE or frame in self._known or frame in self._unusable:
            return False
        try:
            if (schema := self._look_up(frame)) is None:
                return False
        except UnusableSchema:
            self._unusable.add(frame)
            return False
        try:
            plan = self._avro.add(frame, schema)
        except ConfigError:
            self._unusable.add(frame)
            return False
        self._known.add(frame)
        if self._on_plan:
            self._on_plan(plan)
        return True

    def _why_not(self, frame: bytes) -> int:
        if frame in self._unusable:
            return reasons.UNUSABLE_SCHEMA
        return reasons.UNKNOWN_SCHEMA if is_registry_frame(frame) else reasons.NOT_FRAMED


def _failed(cells: Cells) -> list[int]:
    return np.flatnonzero(cells.status > reasons.SKIPPED).tolist()


def _other_format(payload: bytes | None) -> int:
    """The reason to give for an undecodable event that is plainly something else, or 0."""
    frame = frame_of(payload := payload or b"")
    if frame.startswith(SINGLE_OBJECT):
        return reasons.UNKNOWN_FINGERPRINT
    body = payload[len(frame) :].strip()
    return reasons.JSON_FOR_AVRO if body.startswith(b"{") and body.endswith(b"}") else 0


def python_values(payloads: Payloads, wire: Wire) -> list[Any]:
    """Events as dicts, slowly; None for each that is empty or damaged."""
    parsed = {frame: _named_as_columns(schema) for frame, schema in wire.schemas.items()}
    if BARE in parsed:
        parsed[fingerprint_frame(wire.schemas[BARE])] = parsed[BARE]
    # Our kernel goes first, since fastavro would believe any length and pass over what is left.
    tree = FieldTree([])
    checker = (
        BareDecoder(wire.schemas[BARE], tree, wire.framing == "bare")
        if BARE in parsed
        else FramedDecoder(tree, wire.schemas.get)
    )
    values: list[Any] = [None] * len(payloads)
    for event in np.flatnonzero(checker.decode(payloads).status == reasons.OK).tolist():
        payload = payloads[event] or b""
        frame = frame_of(payload) if frame_of(payload) in parsed else BARE
        with suppress(ValueError, ArithmeticError):  # such as a date beyond Python's
            body = io.BytesIO(payload[len(frame) :])
            values[event] = fastavro.schemaless_reader(body, parsed[frame])
    return values


def _named_as_columns(schema: Any) -> Any:
    parsed, named = parse_schema(schema)
    for record in [parsed, *named.values()]:
        for field in record.get("fields", ()) if isinstance(record, dict) else ():
            field["name"] = column_name(field)
    return parsed
