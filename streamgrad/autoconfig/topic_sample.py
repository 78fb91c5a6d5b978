"""Tells from some of a topic's messages how its events are written, and reads them."""

from collections.abc import Sequence
from typing import Any

from streamgrad.codecs.formats import FORMATS, codec_of
from streamgrad.codecs.forms import other_message_form, preview
from streamgrad.codecs.wire import (
    framing_of,
)
from streamgrad.config import Source
from streamgrad.errors import DataError


def read_sample(
    messages: Sequence[tuple[bytes | None, Any]], given: Source
) -> tuple[Source, list[dict[str, Any]]]:
    """The [source] table that reads most of these values and headers, and the events.

    `given` has the topics, and whatever registry and schema the user has named.
    """
    name, sample = (
        ", ".join(given.topics),
        [(value, headers) for value, headers in messages if value],
    )
    if not sample:
        raise DataError(f"{name} has no events to sample; publish some, or give a file as DATA")
    for codec in map(codec_of, FORMATS):
        for source, encoded in codec.guesses(sample, given):
            decoded = codec.values(encoded.payloads, encoded.wire, as_decoded=True)
            events = [event for event in decoded if isinstance(event, dict)]
            if len(events) > len(sample) / 2:
                return source, events

    first, framing = sample[0][0], framing_of(sample)
    if form := other_message_form(first):
        raise DataError(f"each event in {name} seems to be {form}\nThe first is: {preview(first)}")
    if framing == "confluent" and given.registry is None:
        cause = "look framed for a schema registry; add --registry URL"
    elif framing == "confluent" and given.schema is None:
        cause = "name schemas that this registry does not hold as Avro or Protobuf"
    elif given.schema is not None:
        cause = "are not JSON, and were not written with that --schema"
    elif framing == "single-object":
        cause = "are single-object Avro; add --schema FILE.avsc"
    else:
        cause = "are neither JSON objects nor framed; for bare Avro or Protobuf, add --schema FILE"
    raise DataError(f"the events in {name} {cause}\nThe first is: {preview(first)}")
