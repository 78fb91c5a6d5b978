"""Turns a topic's messages into cells."""

from collections.abc import Sequence
from dataclasses import replace

from confluent_kafka import Message

from streamgrad.codecs.formats import topic_decoder
from streamgrad.config import Source
from streamgrad.config.source import HEADER_PREFIX, KEY_FIELD, TIMESTAMP_FIELD
from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.message_fields import MessageParts, message_fields, with_message_fields
from streamgrad.events.request import FieldRequest
from streamgrad.kafka.topics import headers_of


class MessageDecoder:
    def __init__(self, source: Source, request: FieldRequest) -> None:
        """Raises ConfigError if the events cannot hold the fields."""
        self._fields = message_fields(request.tree.fields)
        self._values = topic_decoder(
            source, replace(request, optional={*request.optional, *self._fields})
        )
        self.needs_messages = bool(self._fields or source.registry or source.framing)

    def decode(self, payloads: Payloads, messages: Sequence[Message]) -> Cells:
        """`messages` may be empty, unless it `needs_messages`."""
        cells = self._values.decode(payloads, headers_of(messages) if len(messages) else None)
        if not self._fields:
            return cells
        has_headers = any(name.startswith(HEADER_PREFIX) for name in self._fields)
        parts = MessageParts(
            list(map(Message.key, messages)) if KEY_FIELD in self._fields else (),
            [m.timestamp()[1] for m in messages] if TIMESTAMP_FIELD in self._fields else (),
            list(map(Message.headers, messages)) if has_headers else (),
        )
        return with_message_fields(cells, self._fields, parts)
