"""A file's events as Python values: slow, and only for samples and for events of odd shapes."""

from __future__ import annotations

from typing import Any

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.wire import Encoded
from streamgrad.files.batches import Table
from streamgrad.files.csv.text_table import TextTable


def as_values(events: Table | Encoded, as_decoded: bool = False) -> list[Any]:
    """A value an event; None for one that is damaged. `as_decoded` takes JSON's wrappers off."""
    if isinstance(events, Encoded):
        return codec_of(events.format).values(events.payloads, events.wire, as_decoded)
    if isinstance(events, TextTable):
        return events.to_pylist()
    from streamgrad.files.arrow.columns import python_rows

    return python_rows(events)
