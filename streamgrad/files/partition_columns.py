"""Adds columns of one value each to a file's events, whatever their format."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping

import numpy as np

from streamgrad.codecs.wire import BARE, Encoded
from streamgrad.files.batches import Table
from streamgrad.files.csv.text_table import TextTable

_FIRST_KEY = re.compile(rb'\s*\{\s*"')


def with_constants(events: Table | Encoded, values: Mapping[str, str]) -> Table | Encoded:
    """A column that the events have already stays as it is."""
    if not values or not len(events):
        return events
    if isinstance(events, Encoded):
        return _in_json(events, values) if events.format == "json" else _in_avro(events, values)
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


def _in_json(events: Encoded, values: Mapping[str, str]) -> Encoded:
    first = events.payloads[0] or b""
    new = {name: value for name, value in values.items() if b'"%b":' % name.encode() not in first}
    start = json.dumps(new)[:-1].encode() + b","
    payloads = [
        start + payload.lstrip()[1:] if new and payload and _FIRST_KEY.match(payload) else payload
        for payload in events.payloads
    ]
    return Encoded(payloads, "json")


def _in_avro(events: Encoded, values: Mapping[str, str]) -> Encoded:
    import fastavro

    from streamgrad.codecs.avro.schemas import column_name

    schema = events.schemas.get(BARE)
    if not isinstance(schema, dict) or "fields" not in schema:
        return events
    fields, tail = list(schema["fields"]), io.BytesIO()
    for name in sorted(values.keys() - set(map(column_name, fields))):
        fields.append({"name": f"partition_{len(fields)}", "type": "string", "column": name})
        fastavro.schemaless_writer(tail, "string", values[name])
    payloads = [payload and payload + tail.getvalue() for payload in events.payloads]
    return Encoded(payloads, "avro", events.framing, {BARE: schema | {"fields": fields}})
