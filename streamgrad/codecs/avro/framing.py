"""Decoders that find each Avro event's schema, and say why if framing and config disagree."""

import io
from contextlib import suppress
from typing import Any

import fastavro
import numpy as np

from streamgrad.codecs.avro.decoder import AvroDecoder, FramedAvro
from streamgrad.codecs.avro.schemas import column_name, fingerprint_frame, parse_schema
from streamgrad.codecs.payloads import Headers
from streamgrad.codecs.schema_finder import SchemaFinder, failed_events, other_format
from streamgrad.codecs.wire import (
    BARE,
    ID_FRAME_BYTES,
    Wire,
    frame_of,
    id_frame,
)
from streamgrad.events import reasons
from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.paths import FieldTree


class BareDecoder(AvroDecoder):
    """Also reads single-object events of its schema, whose ten-byte frame cannot be chance."""

    def __init__(self, schema: Any, tree: FieldTree, is_certain: bool) -> None:
        super().__init__(schema, tree)
        self.add(fingerprint_frame(schema), schema)
        self._is_certain = is_certain
        self._as_framed = FramedAvro(FieldTree([]))
        self._as_framed.add(b"\0\0", schema, ID_FRAME_BYTES)
        self._as_framed.refuse(id_frame(0))

    def decode(self, payloads: Payloads, headers: Headers | None = None) -> Cells:
        cells = super().decode(payloads)
        for event in failed_events(cells):
            if cells.status[event] != reasons.FRAMED:
                cells.status[event] = other_format(payloads[event]) or cells.status[event]
        return cells

    def run(self, *arrays: Any) -> int:
        # A framed event can by chance read as a whole bare one, with nonsense for values.
        *others, status = arrays
        self._as_framed.run(*others, as_framed := np.empty_like(status))
        outcome = super().run(*arrays)
        is_framed = as_framed == reasons.OK
        status[is_framed & (status != reasons.OK) if self._is_certain else is_framed] = (
            reasons.FRAMED
        )
        return outcome


def python_values(payloads: Payloads, wire: Wire) -> list[Any]:
    """Events as dicts, slowly; None for each that is empty or damaged."""
    parsed = {frame: _named_as_columns(schema) for frame, schema in wire.schemas.items()}
    if BARE in parsed:
        parsed[fingerprint_frame(wire.schemas[BARE])] = parsed[BARE]
    # Our kernel goes first, since fastavro would believe any length and pass over what is left.
    tree = FieldTree([])
    checker = (
        BareDecoder(wire.schemas[BARE], tree, wire.framing == "bare")
        if BARE in parsed
        else SchemaFinder(FramedAvro(tree), wire.schemas.get)
    )
    values: list[Any] = [None] * len(payloads)
    for event in np.flatnonzero(checker.decode(payloads).status == reasons.OK).tolist():
        payload = payloads[event] or b""
        frame = frame_of(payload) if frame_of(payload) in parsed else BARE
        with suppress(ValueError, ArithmeticError):  # such as a date beyond Python's
            body = io.BytesIO(payload[len(frame) :])
            values[event] = fastavro.schemaless_reader(body, parsed[frame])
    return values


def _named_as_columns(schema: Any) -> Any:
    parsed, named = parse_schema(schema)
    for record in [parsed, *named.values()]:
        for field in record.get("fields", ()) if isinstance(record, dict) else ():
            field["name"] = column_name(field)
    return parsed
