"""Protobuf as a codec: bare, or framed for a registry."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError
from msgspec.structs import replace

from streamgrad.codecs.codec import Encoder, Sample
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.protobuf.decoder import BareProtobuf, FramedProtobuf
from streamgrad.codecs.protobuf.descriptors import messages_of, read_schema
from streamgrad.codecs.protobuf.encoder import ProtobufEncoder
from streamgrad.codecs.protobuf.plan import Plan
from streamgrad.codecs.protobuf.values import python_value
from streamgrad.codecs.schema_finder import ByFrame, FoundFields, SchemaFinder
from streamgrad.codecs.wire import BARE, Encoded, Wire, framing_of
from streamgrad.codecs.with_schemas import SchemaCodec, framed_sample
from streamgrad.config import Source
from streamgrad.errors import ConfigError
from streamgrad.events.cells import Payloads
from streamgrad.events.paths import FieldTree
from streamgrad.events.reasons import OK

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry


class _ProtobufCodec(SchemaCodec):
    def wire(self, source: Source) -> Wire:
        if source.registry is not None:
            return Wire("protobuf", "confluent", {})
        return Wire("protobuf", None, {BARE: self.own_schema(source)})

    def by_frame(self, tree: FieldTree) -> ByFrame:
        return FramedProtobuf(tree)

    def bare_decoder(self, wire: Wire, tree: FieldTree) -> Decoder:
        return BareProtobuf(wire.schemas[BARE], tree)

    def own_schema(self, source: Source) -> Any:
        return read_schema(source.schema, source.message)

    def plans(self, schema: Any, tree: FieldTree) -> Iterable[FoundFields]:
        return map(Plan(tree).add, messages_of(schema))

    def registry(self, source: Source) -> Registry | None:
        if source.registry is None:
            return None
        from streamgrad.codecs.protobuf.registered import ProtobufRegistry

        return ProtobufRegistry(source.registry)

    def values(self, payloads: Payloads, wire: Wire, as_decoded: bool) -> list[Any]:
        bare, tree = wire.schemas.get(BARE), FieldTree([])
        parser = BareProtobuf(bare, tree) if bare else FramedProtobuf(tree)
        checker = parser if bare else SchemaFinder(parser, wire.schemas.get)
        values: list[Any] = [None] * len(payloads)
        for event in np.flatnonzero(checker.decode(payloads).status == OK).tolist():
            with suppress(DecodeError, OverflowError):
                values[event] = python_value(parser.parse(payloads[event] or b""))
        return values

    def with_constants(self, events: Encoded, values: Mapping[str, str]) -> Encoded:
        return events

    def encoder(self, source: Source) -> Encoder:
        topic, registry = source.topics[0], self.registry(source)
        if registry is None or source.schema:
            return ProtobufEncoder(self.own_schema(source), topic, registry, None)
        for frame, schema in registry.versions(topic):
            return ProtobufEncoder(schema | {"message": source.message}, topic, registry, frame)
        raise ConfigError(
            f"the registry has no Protobuf schema for {topic}-value; "
            'set source.schema = "FILE.desc" to register one'
        )

    def guesses(self, sample: Sample, given: Source) -> Iterator[tuple[Source, Encoded]]:
        if framing_of(sample) == "confluent" and (registry := self.registry(given)):
            framed, schemas = framed_sample(sample, registry)
            yield (
                replace(given, format="protobuf"),
                Encoded(framed, "protobuf", "confluent", schemas),
            )
        if given.schema is not None and given.format == "protobuf":
            source = replace(given, registry=None, message=self.own_schema(given)["message"])
            yield source, Encoded([value for value, _ in sample], *self.wire(source))


CODEC = _ProtobufCodec()
