"""Tells from some of a topic's messages how its events are written, and reads them."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from streamgrad.codecs.avro.framing import UnusableSchema
from streamgrad.codecs.decoding import open_registry, wire_of
from streamgrad.codecs.forms import other_message_form, preview
from streamgrad.codecs.wire import (
    JSON,
    SINGLE_OBJECT,
    Encoded,
    Wire,
    frame_of,
    is_registry_frame,
    with_frames,
)
from streamgrad.config import Source
from streamgrad.errors import DataError
from streamgrad.files.python_events import as_plain_values

_MAX_SCHEMAS = 100  # bare events may each seem to name another


def read_sample(
    messages: Sequence[tuple[bytes | None, Any]], given: Source, schema: Any
) -> tuple[Source, list[dict[str, Any]]]:
    """The [source] table that reads most of these values and headers, and the events.

    `given` has the topics, and whatever registry and schema the user has named.
    """
    name, values = ", ".join(given.topics), [value for value, _ in messages if value]
    framed = list(
        filter(None, with_frames(values, [headers for value, headers in messages if value]))
    )
    if not values:
        raise DataError(f"{name} has no events to sample; publish some, or give a file as DATA")
    frames = Counter(map(frame_of, framed))
    is_single_object = sum(n for f, n in frames.items() if f[:2] == SINGLE_OBJECT) > len(values) / 2
    is_confluent = sum(n for f, n in frames.items() if is_registry_frame(f)) > len(values) / 2

    tries = [(Source(topic=given.topic, format="json"), JSON, values)]
    if given.registry is not None and is_confluent:
        tries.append((given, _registry_wire(given, frames), framed))
    if schema is not None:
        source = replace(
            given, registry=None, framing="single-object" if is_single_object else None
        )
        tries.append((source, wire_of(source, schema), values))
    for source, wire, payloads in tries:
        decoded = as_plain_values(Encoded(payloads, *wire))
        events = [event for event in decoded if isinstance(event, dict)]
        if len(events) > len(values) / 2:
            return source, events

    if form := other_message_form(values[0]):
        raise DataError(
            f"each event in {name} seems to be {form}\nThe first is: {preview(values[0])}"
        )
    if is_confluent and given.registry is None:
        cause = "look framed for a schema registry; add --registry URL"
    elif is_confluent and schema is None:
        cause = "name schemas that this registry does not hold as Avro (Protobuf is not read)"
    elif schema is not None:
        cause = "are not JSON, and were not written with that --schema"
    elif is_single_object:
        cause = "are single-object Avro; add --schema FILE.avsc"
    else:
        cause = "are neither JSON objects nor framed Avro; for bare Avro, add --schema FILE.avsc"
    raise DataError(f"the events in {name} {cause}\nThe first is: {preview(values[0])}")


def _registry_wire(source: Source, frames: Counter[bytes]) -> Wire:
    schemas = {}
    if registry := open_registry(source):
        for frame, _ in frames.most_common(_MAX_SCHEMAS):
            with suppress(UnusableSchema):
                schemas[frame] = registry.schema_of(frame)
    return Wire("avro", "confluent", {frame: found for frame, found in schemas.items() if found})
