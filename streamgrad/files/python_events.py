"""A file's events as Python values: slow, and only for samples and for events of odd shapes."""

from __future__ import annotations

from typing import Any

from streamgrad.codecs.wire import Encoded
from streamgrad.files.batches import Table
from streamgrad.files.csv.text_table import TextTable


def as_values(events: Table | Encoded) -> list[Any]:
    """A value an event; None for one that is damaged."""
    if isinstance(events, TextTable):
        return events.to_pylist()
    if not isinstance(events, Encoded):
        from streamgrad.files.arrow.columns import python_rows

        return python_rows(events)
    from streamgrad.codecs.avro.framing import python_values

    return python_values(events.payloads, events.wire)


def as_plain_values(events: Table | Encoded) -> list[Any]:
    """As the decoders see them, which is without JSON's wrappers."""
    values = as_values(events)
    if not (isinstance(events, Encoded) and events.format == "json"):
        return values
    from streamgrad.codecs.json.wrappers import without_inner_wrappers

    return list(map(without_inner_wrappers, values))
