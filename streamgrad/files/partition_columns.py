"""Adds columns of one value each to a file's events, whatever their format."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.wire import Encoded
from streamgrad.files.batches import Table
from streamgrad.files.csv.text_table import TextTable


def with_constants(events: Table | Encoded, values: Mapping[str, str]) -> Table | Encoded:
    """A column that the events have already stays as it is."""
    if not values or not len(events):
        return events
    if isinstance(events, Encoded):
        return codec_of(events.format).with_constants(events, values)
    new = {name: value for name, value in values.items() if name not in events.column_names}
    if isinstance(events, TextTable):
        return events.with_constants(new)
    import pyarrow as pa

    rows = len(events)
    for name, value in new.items():
        text = value.encode()
        bounds = np.arange(rows + 1, dtype=np.int32) * len(text)
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text * rows)]
        column = pa.Array.from_buffers(pa.string(), rows, buffers)  # pa.array would import pandas
        events = events.append_column(name, column)
    return events
