"""Turns a file's batches into the payloads that the config's topic holds."""

from collections.abc import Sequence
from typing import Any

from streamgrad.codecs.avro.row_encoder import RowEncoder
from streamgrad.codecs.avro.schemas import column_name
from streamgrad.codecs.avro.value_encoder import ValueEncoder
from streamgrad.codecs.decoding import open_registry, source_wire
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.codecs.wire import BARE, JSON, Encoded, Wire
from streamgrad.config import Config
from streamgrad.errors import ConfigError, DataError
from streamgrad.files.batches import FileBatch
from streamgrad.files.python_events import as_values


class EventEncoder:
    """With a registry, this registers the config's schema, or else writes the topic's latest."""

    def __init__(self, config: Config) -> None:
        source, wire = config.require_source(), source_wire(config)
        self._registry, self._topic = open_registry(source), source.topics[0]
        self._frame: bytes | None = None
        self._schema: Any
        if self._registry is None:
            self._frame, self._schema = (
                list(wire.schemas.items())[-1] if wire.schemas else (BARE, None)
            )
        elif source.schema:
            self._schema = source.avro_schema()
        elif latest := next(self._registry.versions(self._topic), None):
            self._frame, self._schema = latest
        else:
            raise ConfigError(
                f"the registry has no Avro schema for {self._topic}-value; "
                'set source.schema = "FILE.avsc" to register one'
            )
        self._values = ValueEncoder(self._schema) if self._schema else None
        self._rows = RowEncoder(self._schema) if RowEncoder.suits(self._schema) else None

    @property
    def columns(self) -> list[str] | None:
        """The columns of a table that are published, or None for all."""
        fields = self._schema.get("fields") if isinstance(self._schema, dict) else None
        return fields and [column_name(field) for field in fields]

    def encode(self, batch: FileBatch) -> Sequence[Any]:
        bodies = self._bodies(batch)
        if self._frame is None and self._registry:  # late, so that bad rows register nothing
            self._frame = self._registry.register(self._topic, self._schema)
        if frame := self._frame:
            return [None if body is None else frame + body for body in bodies]
        return bodies

    def _bodies(self, batch: FileBatch) -> Sequence[Any]:
        events = batch.events
        payloads: list[Any] = [None] * len(events)
        if isinstance(events, Encoded):
            as_bare = Wire("avro", "bare", {BARE: self._schema}) if self._schema else JSON
            if events.wire == as_bare:
                return events.payloads
        elif self._rows and None not in (payloads := self._rows.encode(events)):
            return payloads
        values = as_values(events)
        if self._values is None and None not in values:
            return encode_json(values)
        for row, value in enumerate(values):
            try:
                if value is None:
                    raise DataError("the event is empty or damaged")
                if self._values:
                    payloads[row] = payloads[row] or self._values.encode(value)
            except DataError as error:
                raise DataError(f"{batch.place(row)}: {error}") from None
        return payloads
