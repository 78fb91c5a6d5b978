"""Finds each framed event's schema, and says why if there is none."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from streamgrad.codecs.payloads import Decoder, Headers
from streamgrad.codecs.wire import (
    BARE,
    SINGLE_OBJECT,
    UnusableSchema,
    frame_of,
    header_frame,
    is_registry_frame,
    with_frames,
)
from streamgrad.errors import ConfigError
from streamgrad.events import reasons
from streamgrad.events.cells import Cells, Payloads


class FoundFields(Protocol):
    """What a schema has of the fields that are asked for, and all the names that it has."""

    fields_found: set[int]
    names_seen: set[str]


class ByFrame(Decoder, Protocol):
    def frame_of(self, payload: bytes) -> bytes:
        """All that comes before the body."""

    def add(self, frame: bytes, schema: Any) -> FoundFields:
        """Raises ConfigError if the schema is not valid."""


# Gives None for an unknown frame, and may raise UnusableSchema.
LookUp = Callable[[bytes], Any]


class SchemaFinder:
    """Decodes framed events, and looks up each schema when an event first names it."""

    def __init__(
        self, inner: ByFrame, look_up: LookUp, on_plan: Callable[[FoundFields], None] | None = None
    ) -> None:
        self._inner = inner
        self._look_up = look_up
        self._on_plan = on_plan
        self._known: set[bytes] = set()
        self._unusable: set[bytes] = set()
        self._reads_headers = False  # they cost time, so not before an event has needed them

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        if headers and self._reads_headers:
            payloads = with_frames(payloads, list(map(headers, range(len(payloads)))))
        cells = self._inner.decode(payloads)
        if not (failed := failed_events(cells)):
            return cells
        if headers and not self._reads_headers and any(header_frame(headers(e)) for e in failed):
            self._reads_headers = True
            return self.decode(payloads, headers)
        frames = {event: self._inner.frame_of(payloads[event] or b"") for event in failed}
        new = [frame for frame in dict.fromkeys(frames.values()) if self._learn(frame)]
        cells = self._inner.decode(payloads) if new else cells
        for event, frame in frames.items():
            if cells.status[event] == reasons.NOT_FRAMED:
                cells.status[event] = other_format(payloads[event]) or self._why_not(frame)
        return cells

    def _learn(self, frame: bytes) -> bool:
        """Say whether this frame's events have just become readable."""
        if frame == BARE or frame in self._known or frame in self._unusable:
            return False
        try:
            if (schema := self._look_up(frame_of(frame))) is None:
                return False
        except UnusableSchema:
            self._unusable.add(frame)
            return False
        try:
            plan = self._inner.add(frame, schema)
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


def failed_events(cells: Cells) -> list[int]:
    return np.flatnonzero(cells.status > reasons.SKIPPED).tolist()


def other_format(payload: bytes | None) -> int:
    """The reason to give for an undecodable event that is plainly something else, or 0."""
    frame = frame_of(payload := payload or b"")
    if frame.startswith(SINGLE_OBJECT):
        return reasons.UNKNOWN_FINGERPRINT
    body = payload[len(frame) :].strip()
    return reasons.JSON_FOR_AVRO if body.startswith(b"{") and body.endswith(b"}") else 0
