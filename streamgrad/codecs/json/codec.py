"""JSON as a codec."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from streamgrad.codecs.codec import Codec, Encoder, Sample
from streamgrad.codecs.json.connect import unwrap
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import JSON_ENCODER
from streamgrad.codecs.json.wrappers import without_inner_wrappers
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.wire import JSON, Encoded, Wire
from streamgrad.config import Source
from streamgrad.events.cells import Payloads
from streamgrad.events.request import FieldRequest

_FIRST_KEY = re.compile(rb'\s*\{\s*"')


class _JsonEncoder(Encoder):
    bodies = JSON

    def encode(self, value: Any) -> bytes:
        return JSON_ENCODER.encode(value)


class _JsonCodec(Codec):
    has_schema = False

    def wire(self, source: Source) -> Wire:
        return JSON

    def decoder(self, wire: Wire, request: FieldRequest, place: str) -> Decoder:
        return JsonDecoder(request.tree, request.checks_names)

    def values(self, payloads: Payloads, wire: Wire, as_decoded: bool) -> list[Any]:
        values = list(map(_value_of, payloads))
        return list(map(without_inner_wrappers, values)) if as_decoded else values

    def with_constants(self, events: Encoded, values: Mapping[str, str]) -> Encoded:
        first = events.payloads[0] or b""
        new = {
            name: value for name, value in values.items() if b'"%b":' % name.encode() not in first
        }
        start = json.dumps(new)[:-1].encode() + b","
        payloads = [
            start + payload.lstrip()[1:]
            if new and payload and _FIRST_KEY.match(payload)
            else payload
            for payload in events.payloads
        ]
        return Encoded(payloads, "json")

    def encoder(self, source: Source) -> Encoder:
        return _JsonEncoder()

    def guesses(self, sample: Sample, given: Source) -> Iterator[tuple[Source, Encoded]]:
        yield Source(topic=given.topic, format="json"), Encoded([v for v, _ in sample], *JSON)


def _value_of(payload: bytes | None) -> Any:
    try:
        return json.loads(unwrap(payload or b"").decode())
    except (ValueError, RecursionError):
        return None


CODEC = _JsonCodec()
