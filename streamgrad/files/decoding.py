"""Turns a file's batches into cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.payloads import decode_slices
from streamgrad.codecs.wire import Encoded, Wire
from streamgrad.events.cells import Cells
from streamgrad.events.message_fields import message_fields, with_message_fields
from streamgrad.events.paths import FieldTree
from streamgrad.events.request import FieldRequest
from streamgrad.files.batches import FileBatch, Table
from streamgrad.files.csv.text_table import TextTable


def table_cells(table: Table, tree: FieldTree, keeps_empty: bool = False) -> Iterator[Cells]:
    """A slice at a time. Empty text gives no feature, so it may as well have no cell."""
    if isinstance(table, TextTable):
        return table.cells(tree, keeps_empty)
    from streamgrad.files.arrow.columns import decode_columns

    return decode_columns(table, tree)


class FileDecoder:
    def __init__(self, request: FieldRequest) -> None:
        self._request = request
        self._wire: Wire | None = None

    def decode(self, batch: FileBatch) -> Iterator[Cells]:
        """The batch's events as cells, a slice at a time."""
        events = batch.events
        if not isinstance(events, Encoded):
            yield from table_cells(events, self._request.tree)
            return
        fields = message_fields(self._request.tree.fields) if events.messages else {}
        if events.wire != self._wire:
            request = replace(self._request, optional={*self._request.optional, *fields})
            self._decoder = codec_of(events.format).decoder(events.wire, request, batch.path)
            self._wire = events.wire
        start = 0
        for cells in decode_slices(self._decoder, events.payloads):
            if fields and events.messages:
                parts = events.messages.part(start, start := start + len(cells.status))
                cells = with_message_fields(cells, fields, parts)
            yield cells
