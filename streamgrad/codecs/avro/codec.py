"""Avro as a codec: bare, single-object, or framed for a registry."""

from __future__ import annotations

import io
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

import fastavro
from msgspec.structs import replace

from streamgrad.codecs.avro.framing import BareDecoder, FramedDecoder, python_values
from streamgrad.codecs.avro.plan import Plan
from streamgrad.codecs.avro.schemas import column_name, fingerprint_frame
from streamgrad.codecs.codec import Codec, Encoder, Sample
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.wire import (
    BARE,
    Encoded,
    UnusableSchema,
    Wire,
    frame_of,
    framing_of,
    with_frames,
)
from streamgrad.config import Source
from streamgrad.errors import ConfigError, Unavailable, near_match
from streamgrad.events.cells import Payloads
from streamgrad.events.request import FieldRequest

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry

log = logging.getLogger(__name__)

_MAX_SCHEMAS = 100  # of a sample: bare events may each seem to name another


class _AvroCodec(Codec):
    has_schema = True

    def wire(self, source: Source) -> Wire:
        """With a registry, the schemas are left to be looked up."""
        if source.registry is not None:
            return Wire("avro", "confluent", {})
        schema = source.avro_schema()
        if source.framing != "single-object":
            return Wire("avro", source.framing, {BARE: schema})
        # Single-object events may have several writers, whose schemas then come as a list.
        schemas = schema if isinstance(schema, list) and schema else [schema]
        return Wire("avro", source.framing, {fingerprint_frame(each): each for each in schemas})

    def decoder(self, wire: Wire, request: FieldRequest, place: str) -> Decoder:
        _require_fields(wire.schemas.values(), request, place)
        if BARE in wire.schemas:
            return BareDecoder(wire.schemas[BARE], request.tree, is_certain=wire.framing == "bare")
        return FramedDecoder(request.tree, wire.schemas.get)

    def topic_decoder(self, source: Source, request: FieldRequest) -> Decoder:
        if (registry := open_registry(source)) is None:
            return super().topic_decoder(source, request)
        if (registered := _registered(registry, source)) is not None:
            own = [source.avro_schema()] if source.schema else []
            _require_fields(chain(own, registered), request, "the topic's registered schema")

        def note_gaps(plan: Plan) -> None:
            if lacking := _lacking(request, plan.fields_found):
                hint = near_match(lacking[0], plan.names_seen - set(request.tree.fields))
                log.warning('A writer\'s schema lacks "%s"%s', '", "'.join(lacking), hint)

        return FramedDecoder(request.tree, registry.schema_of, note_gaps)

    def values(self, payloads: Payloads, wire: Wire, as_decoded: bool) -> list[Any]:
        return python_values(payloads, wire)

    def with_constants(self, events: Encoded, values: Mapping[str, str]) -> Encoded:
        schema = events.schemas.get(BARE)
        if not isinstance(schema, dict) or "fields" not in schema:
            return events
        fields, tail = list(schema["fields"]), io.BytesIO()
        for name in sorted(values.keys() - set(map(column_name, fields))):
            fields.append({"name": f"partition_{len(fields)}", "type": "string", "column": name})
            fastavro.schemaless_writer(tail, "string", values[name])
        payloads = [payload and payload + tail.getvalue() for payload in events.payloads]
        return Encoded(payloads, "avro", events.framing, {BARE: schema | {"fields": fields}})

    def encoder(self, source: Source) -> Encoder:
        from streamgrad.codecs.avro.encoder import AvroEncoder

        return AvroEncoder(source, self.wire(source), open_registry(source))

    def guesses(self, sample: Sample, given: Source) -> Iterator[tuple[Source, Encoded]]:
        framed = with_frames(*map(list, zip(*sample, strict=True)))
        framing = framing_of(sample)
        if framing == "confluent" and (registry := open_registry(given)):
            schemas = {}
            for frame, _ in Counter(frame_of(payload or b"") for payload in framed).most_common(
                _MAX_SCHEMAS
            ):
                with suppress(UnusableSchema):
                    schemas[frame] = registry.schema_of(frame)
            known = {frame: schema for frame, schema in schemas.items() if schema}
            yield given, Encoded(framed, "avro", framing, known)
        if given.schema is not None:
            source = replace(
                given, registry=None, framing=None if framing == "confluent" else framing
            )
            yield source, Encoded([value for value, _ in sample], *self.wire(source))


def open_registry(source: Source) -> Registry | None:
    if source.registry is None or source.format == "json":
        return None
    from streamgrad.codecs.registry import Registry

    return Registry(source.registry)


def _registered(registry: Registry, source: Source) -> list[Any] | None:
    """The topics' schemas, if each has a subject that can be read now. Events decode without."""
    with suppress(Unavailable, ConfigError):
        by_topic = [list(registry.versions(topic)) for topic in source.topics]
        if all(by_topic):
            return [schema for versions in by_topic for _, schema in versions]
    return None


def _require_fields(schemas: Iterable[Any], request: FieldRequest, place: str) -> None:
    """A field may come and go with the versions of a schema, but one of them must have it."""
    found: set[int] = set()
    names: set[str] = set()
    lacking: list[str] = []
    for schema in schemas:
        plan = Plan(schema, request.tree, bytearray())
        found, names = found | plan.fields_found, names | plan.names_seen
        if not (lacking := _lacking(request, found)):
            return
    for field in lacking:
        if not request.may_lack(field, sorted(names)):
            hint = near_match(field, names) or "; correct its name in the config"
            raise ConfigError(f'{place} has no field "{field}"{hint}')


def _lacking(request: FieldRequest, found: set[int]) -> list[str]:
    fields = enumerate(request.tree.fields)
    return [name for at, name in fields if at not in found and name not in request.optional]


CODEC = _AvroCodec()
