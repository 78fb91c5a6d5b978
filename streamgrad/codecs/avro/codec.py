"""Avro as a codec: bare, single-object, or framed for a registry."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import fastavro
from msgspec.structs import replace

from streamgrad.codecs.avro.decoder import FramedAvro
from streamgrad.codecs.avro.framing import BareDecoder, python_values
from streamgrad.codecs.avro.plan import Plan
from streamgrad.codecs.avro.schemas import column_name, fingerprint_frame
from streamgrad.codecs.codec import Encoder, Sample
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.schema_finder import ByFrame, FoundFields
from streamgrad.codecs.wire import (
    BARE,
    Encoded,
    Wire,
    framing_of,
)
from streamgrad.codecs.with_schemas import SchemaCodec, framed_sample
from streamgrad.config import Source
from streamgrad.events.cells import Payloads
from streamgrad.events.paths import FieldTree

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry


class _AvroCodec(SchemaCodec):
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

    def by_frame(self, tree: FieldTree) -> ByFrame:
        return FramedAvro(tree)

    def bare_decoder(self, wire: Wire, tree: FieldTree) -> Decoder:
        return BareDecoder(wire.schemas[BARE], tree, is_certain=wire.framing == "bare")

    def own_schema(self, source: Source) -> Any:
        return source.avro_schema()

    def plans(self, schema: Any, tree: FieldTree) -> Iterable[FoundFields]:
        return [Plan(schema, tree, bytearray())]

    def registry(self, source: Source) -> Registry | None:
        if source.registry is None:
            return None
        from streamgrad.codecs.avro.registered import AvroRegistry

        return AvroRegistry(source.registry)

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

        return AvroEncoder(source, self.wire(source), self.registry(source))

    def guesses(self, sample: Sample, given: Source) -> Iterator[tuple[Source, Encoded]]:
        framing = framing_of(sample)
        if framing == "confluent" and (registry := self.registry(given)):
            framed, schemas = framed_sample(sample, registry)
            yield given, Encoded(framed, "avro", framing, schemas)
        if given.schema is not None and given.format == "avro":
            source = replace(
                given, registry=None, framing=None if framing == "confluent" else framing
            )
            yield source, Encoded([value for value, _ in sample], *self.wire(source))


CODEC = _AvroCodec()
