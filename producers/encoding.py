"""Turns a file's batches into the payloads that the config's topic holds."""

from collections.abc import Sequence
from typing import Any

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.formats.avro_plan import column_name
from streamgrad.formats.batches import Encoded, FileBatch
from streamgrad.formats.cells import encode_json
from streamgrad.formats.files import as_values
from streamgrad.producers.avro_rows import RowEncoder
from streamgrad.producers.avro_values import ValueEncoder


class EventEncoder:
    def __init__(self, config: Config) -> None:
        self._format = config.require_source().format
        self._schema = config.avro_schema() if self._format == "avro" else None
        self._values = ValueEncoder(self._schema) if self._schema else None
        self._rows = RowEncoder(self._schema) if RowEncoder.suits(self._schema) else None

    @property
    def columns(self) -> list[str] | None:
        """The columns of a table that are published, or None for all."""
        fields = self._schema.get("fields") if isinstance(self._schema, dict) else None
        return fields and [column_name(field) for field in fields]

    def encode(self, batch: FileBatch) -> Sequence[Any]:
        events = batch.events
        payloads: list[Any] = [None] * len(events)
        if isinstance(events, Encoded):
            if (events.format, events.schema) == (self._format, self._schema):
                return events.payloads
        elif self._rows and None not in (payloads := self._rows.encode(events)):
            return payloads
        values = as_values(events)
        if self._values is None:
            return encode_json(values)
        for row, value in enumerate(values):
            try:
                if value is None:
                    raise DataError("it is not valid JSON")
                payloads[row] = payloads[row] or self._values.encode(value)
            except DataError as error:
                raise DataError(f"{batch.place(row)}: {error}") from None
        return payloads
