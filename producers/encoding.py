"""Turns a file's batches into the payloads that the config's topic holds."""

from collections.abc import Sequence
from typing import Any

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.wire import Encoded
from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.files.batches import FileBatch, Table
from streamgrad.files.csv.text_table import TextTable
from streamgrad.files.decoding import table_cells
from streamgrad.files.python_events import as_values


class EventEncoder:
    def __init__(self, config: Config) -> None:
        source = config.require_source()
        self._encoder = codec_of(source.format).encoder(source)
        self.columns = self._encoder.columns

    def encode(self, batch: FileBatch) -> Sequence[Any]:
        bodies = self._bodies(batch)
        if frame := self._encoder.frame():  # late, so that bad rows register nothing
            return [None if body is None else frame + body for body in bodies]
        return bodies

    def _bodies(self, batch: FileBatch) -> Sequence[Any]:
        events, encoder = batch.events, self._encoder
        payloads: list[Any] = [None] * len(events)
        if isinstance(events, Encoded):
            if events.wire == encoder.bodies:
                return events.payloads
        elif encoder.flat_tree and _is_flat(events):
            parts = table_cells(events, encoder.flat_tree, keeps_empty=True)
            payloads = [payload for cells in parts for payload in encoder.encode_cells(cells)]
            if None not in payloads:
                return payloads
        for row, value in enumerate(as_values(events)):
            try:
                if value is None:
                    raise DataError("the event is empty or damaged")
                payloads[row] = payloads[row] or encoder.encode(value)
            except DataError as error:
                raise DataError(f"{batch.place(row)}: {error}") from None
        return payloads


def _is_flat(table: Table) -> bool:
    return isinstance(table, TextTable) or not any(kind.num_fields for kind in table.schema.types)
