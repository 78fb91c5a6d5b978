"""What the codecs whose events have schemas share: bare or framed events, and a registry."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, Any

from streamgrad.codecs.codec import Codec, Sample
from streamgrad.codecs.payloads import Decoder
from streamgrad.codecs.schema_finder import ByFrame, FoundFields, SchemaFinder
from streamgrad.codecs.wire import BARE, UnusableSchema, Wire, frame_of, with_frames
from streamgrad.config import Source
from streamgrad.errors import ConfigError, Unavailable, near_match
from streamgrad.events.paths import FieldTree
from streamgrad.events.request import FieldRequest

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry

log = logging.getLogger(__name__)

_MAX_SCHEMAS = 100  # of a sample: bare events may each seem to name another


class SchemaCodec(Codec):
    has_schema = True

    @abstractmethod
    def by_frame(self, tree: FieldTree) -> ByFrame: ...

    @abstractmethod
    def bare_decoder(self, wire: Wire, tree: FieldTree) -> Decoder: ...

    @abstractmethod
    def own_schema(self, source: Source) -> Any:
        """The one that the config names, as JSON values."""

    @abstractmethod
    def plans(self, schema: Any, tree: FieldTree) -> Iterable[FoundFields]:
        """One for each kind of event that the schema describes."""

    def decoder(self, wire: Wire, request: FieldRequest, place: str) -> Decoder:
        self._require_fields(wire.schemas.values(), request, place)
        if BARE in wire.schemas:
            return self.bare_decoder(wire, request.tree)
        return SchemaFinder(self.by_frame(request.tree), wire.schemas.get)

    def topic_decoder(self, source: Source, request: FieldRequest) -> Decoder:
        if (registry := self.registry(source)) is None:
            return super().topic_decoder(source, request)
        if (registered := _registered(registry, source)) is not None:
            own = [self.own_schema(source)] if source.schema else []
            self._require_fields(chain(own, registered), request, "the topic's registered schema")

        def note_gaps(plan: FoundFields) -> None:
            if lacking := _lacking(request, plan.fields_found):
                hint = near_match(lacking[0], plan.names_seen - set(request.tree.fields))
                log.warning('A writer\'s schema lacks "%s"%s', '", "'.join(lacking), hint)

        return SchemaFinder(self.by_frame(request.tree), registry.schema_of, note_gaps)

    def _require_fields(self, schemas: Iterable[Any], request: FieldRequest, place: str) -> None:
        """A field may come and go with the versions of a schema, but one of them must have it."""
        found: set[int] = set()
        names: set[str] = set()
        lacking: list[str] = []
        for plan in (plan for schema in schemas for plan in self.plans(schema, request.tree)):
            found, names = found | plan.fields_found, names | plan.names_seen
            if not (lacking := _lacking(request, found)):
                return
        for field in lacking:
            if not request.may_lack(field, sorted(names)):
                hint = near_match(field, names) or "; correct its name in the config"
                raise ConfigError(f'{place} has no field "{field}"{hint}')


def framed_sample(
    sample: Sample, registry: Registry
) -> tuple[list[bytes | None], dict[bytes, Any]]:
    """The events with their frames in front, and the schemas of the commonest frames."""
    framed, schemas = with_frames(*map(list, zip(*sample, strict=True))), {}
    for frame, _ in Counter(frame_of(payload or b"") for payload in framed).most_common(
        _MAX_SCHEMAS
    ):
        with suppress(UnusableSchema):
            schemas[frame] = registry.schema_of(frame)
    return framed, {frame: schema for frame, schema in schemas.items() if schema}


def _registered(registry: Registry, source: Source) -> list[Any] | None:
    """The topics' schemas, if each has a subject that can be read now. Events decode without."""
    with suppress(Unavailable, ConfigError):
        by_topic = [list(registry.versions(topic)) for topic in source.topics]
        if all(by_topic):
            return [schema for versions in by_topic for _, schema in versions]
    return None


def _lacking(request: FieldRequest, found: set[int]) -> list[str]:
    fields = enumerate(request.tree.fields)
    return [name for at, name in fields if at not in found and name not in request.optional]
