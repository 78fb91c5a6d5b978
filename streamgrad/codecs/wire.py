"""Frames: the bytes before an event's body that name the schema it was written with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from streamgrad.config.source import Format, Framing
from streamgrad.events.message_fields import MessageParts

BARE = b""
SINGLE_OBJECT = b"\xc3\x01"
ID_FRAME_BYTES = 5
ID_HEADER = "__value_schema_id"
REPUBLISHED_HEADER = "streamgrad.republished"  # where a reject first was

# By first byte: a registry's id, a registry's GUID, a fingerprint.
_LENGTHS = {b"\0": ID_FRAME_BYTES, b"\1": 17, SINGLE_OBJECT[:1]: 10}


class Wire(NamedTuple):
    """How events are written. With no `framing` they are bare, unless they prove otherwise."""

    format: Format
    framing: Framing | None
    schemas: Mapping[bytes, Any]  # by frame; a registry may know more


JSON = Wire("json", None, {})


def frame_of(payload: bytes) -> bytes:
    """The frame that an event has if it has any, or BARE.

    >>> frame_of(b"\\0\\0\\0\\0\\7body") == id_frame(7), frame_of(b"body") == BARE
    (True, True)
    """
    length = _LENGTHS.get(payload[:1], 0)
    is_whole = length <= len(payload) and (length != 10 or payload.startswith(SINGLE_OBJECT))
    return payload[:length] if is_whole else BARE


def is_registry_frame(frame: bytes) -> bool:
    return frame[:1] in (b"\0", b"\1")


def id_frame(schema_id: int) -> bytes:
    return b"\0" + schema_id.to_bytes(4)


def header_frame(headers: Any) -> bytes:
    """The frame that a message carries among its Kafka headers, or BARE. Protobuf's is longer."""
    for name, value in headers or ():
        if name == ID_HEADER and value and is_registry_frame(frame_of(value)):
            return bytes(value)
    return BARE


def with_frames(payloads: Sequence[bytes | None], headers: list[Any]) -> list[bytes | None]:
    """The events, each with the frame from its headers in front, if they have one."""
    if headers and headers.count(headers[0]) == len(headers):  # as is usual, and much quicker
        frame = header_frame(headers[0])
        return [None if payload is None else frame + payload for payload in payloads]
    return list(map(_with_frame, payloads, headers))


def _with_frame(payload: bytes | None, headers: Any) -> bytes | None:
    return header_frame(headers) + payload if headers and payload is not None else payload


@dataclass(frozen=True)
class Encoded:
    """Events as bytes. None is a tombstone."""

    payloads: Sequence[bytes | None]
    format: Format
    framing: Framing | None = None
    schemas: Mapping[bytes, Any] = field(default_factory=dict)
    messages: MessageParts | None = None  # where they came in Kafka's

    @property
    def wire(self) -> Wire:
        return Wire(self.format, self.framing, self.schemas)

    def __len__(self) -> int:
        return len(self.payloads)


def framing_of(sample: Sequence[tuple[bytes, Any]]) -> Framing | None:
    """What most of these values, each with its headers, look framed as."""
    frames = [header_frame(headers) or frame_of(value) for value, headers in sample]
    if 2 * sum(map(is_registry_frame, frames)) > len(frames):
        return "confluent"
    is_single = 2 * sum(frame.startswith(SINGLE_OBJECT) for frame in frames) > len(frames)
    return "single-object" if is_single else None


class UnusableSchema(Exception):
    """A frame names a schema that is of another format, or not whole."""
