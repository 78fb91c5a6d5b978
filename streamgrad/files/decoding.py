"""Turns a file's batches into cells."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamgrad.codecs.avro.plan import Plan
from streamgrad.codecs.decoding import lacking_fields, wire_decoder
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.payloads import Decoder, decode_slices
from streamgrad.codecs.wire import Encoded, Wire
from streamgrad.events.cells import Cells
from streamgrad.events.paths import FieldTree
from streamgrad.events.request import FieldRequest
from streamgrad.files.batches import FileBatch, Table
from streamgrad.files.csv.text_table import TextTable

if TYPE_CHECKING:
    pass


def table_cells(table: Table, tree: FieldTree, keeps_empty: bool = False) -> Iterator[Cells]:
    """A slice at a time. Empty text gives no feature, so it may as well have no cell."""
    if isinstance(table, TextTable):
        return table.cells(tree, keeps_empty)
    from streamgrad.files.arrow.columns import decode_columns

    return decode_columns(table, tree)


class FileDecoder:
    def __init__(self, tree: FieldTree, request: FieldRequest, checks_names: bool = False) -> None:
        self._tree = tree
        self._request = request
        self._checks_names = checks_names
        self._wire: Wire | None = None

    def decode(self, batch: FileBatch) -> Iterator[Cells]:
        """The batch's events as cells, a slice at a time."""
        events = batch.events
        if not isinstance(events, Encoded):
            yield from table_cells(events, self._tree)
            return
        if events.wire != self._wire:
            self._wire, self._decoder = events.wire, self._decoder_of(events.wire, batch.path)
        yield from decode_slices(self._decoder, events.payloads)

    def _decoder_of(self, wire: Wire, path: str) -> Decoder:
        if wire.format == "json":
            return JsonDecoder(self._tree, self._checks_names)
        plans = [Plan(schema, self._tree, bytearray()) for schema in wire.schemas.values()]
        names = sorted(set[str]().union(*(plan.names_seen for plan in plans)))
        lacking = lacking_fields(self._tree, set[int]().union(*(p.fields_found for p in plans)), ())
        optional = [field for field in lacking if self._request.may_lack(field, names)]
        return wire_decoder(wire, self._tree, path, optional)
