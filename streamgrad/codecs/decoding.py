"""Chooses the decoder for a topic or a file, and checks that it can find the config's fields."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from streamgrad.codecs.avro.framing import BareDecoder, FramedDecoder
from streamgrad.codecs.avro.plan import Plan
from streamgrad.codecs.avro.schemas import parse_schema
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.wire import BARE, JSON, Wire, fingerprint_frame
from streamgrad.config import Config, Source
from streamgrad.errors import ConfigError, Unavailable, near_match
from streamgrad.events.paths import FieldTree

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry

log = logging.getLogger(__name__)


def open_registry(source: Source) -> Registry | None:
    if source.registry is None or source.format == "json":
        return None
    from streamgrad.codecs.registry import Registry

    return Registry(source.registry)


def source_wire(config: Config) -> Wire:
    """With a registry, the schemas are left to be looked up."""
    source = config.require_source()
    if source.format == "json":
        return JSON
    if source.registry is not None:
        return Wire("avro", "confluent", {})
    return wire_of(source, source.avro_schema())


def wire_of(source: Source, schema: Any) -> Wire:
    """Single-object events may have several writers, whose schemas then come as a list."""
    if source.framing != "single-object":
        return Wire("avro", source.framing, {BARE: schema})
    schemas = schema if isinstance(schema, list) and schema else [schema]
    for schema in schemas:
        parse_schema(schema)
    return Wire("avro", source.framing, {fingerprint_frame(schema): schema for schema in schemas})


def topic_decoder(config: Config, tree: FieldTree, optional: Collection[str] = ()) -> Decoder:
    source = config.require_source()
    if (registry := open_registry(source)) is None:
        return wire_decoder(source_wire(config), tree, "source.schema", optional)
    if (registered := _registered(registry, source)) is not None:
        own = [source.avro_schema()] if source.schema else []
        _require_fields(chain(own, registered), tree, "the topic's registered schema", optional)

    def note_gaps(plan: Plan) -> None:
        if lacking := lacking_fields(tree, plan.fields_found, optional):
            hint = near_match(lacking[0], plan.names_seen - set(tree.fields))
            log.warning('A writer\'s schema lacks "%s"%s', '", "'.join(lacking), hint)

    return FramedDecoder(tree, registry.schema_of, note_gaps)


def wire_decoder(wire: Wire, tree: FieldTree, place: str, optional: Collection[str]) -> Decoder:
    if wire.format == "json":
        return JsonDecoder(tree)
    _require_fields(wire.schemas.values(), tree, place, optional)
    if BARE in wire.schemas:
        return BareDecoder(wire.schemas[BARE], tree, is_certain=wire.framing == "bare")
    return FramedDecoder(tree, wire.schemas.get)


def _registered(registry: Registry, source: Source) -> list[Any] | None:
    """The topics' schemas, if each has a subject that can be read now. Events decode without."""
    with suppress(Unavailable, ConfigError):
        by_topic = [list(registry.versions(topic)) for topic in source.topics]
        if all(by_topic):
            return [schema for versions in by_topic for _, schema in versions]
    return None


def _require_fields(
    schemas: Iterable[Any], tree: FieldTree, place: str, optional: Collection[str]
) -> None:
    """A field may come and go with the versions of a schema, but one of them must have it."""
    found: set[int] = set()
    names: set[str] = set()
    lacking: list[str] = []
    for schema in schemas:
        plan = Plan(schema, tree, bytearray())
        found, names = found | plan.fields_found, names | plan.names_seen
        if not (lacking := lacking_fields(tree, found, optional)):
            return
    if lacking:
        hint = near_match(lacking[0], names) or "; correct its name in the config"
        raise ConfigError(f'{place} has no field "{lacking[0]}"{hint}')


def lacking_fields(tree: FieldTree, found: set[int], optional: Collection[str]) -> list[str]:
    return [name for at, name in enumerate(tree.fields) if at not in found and name not in optional]
