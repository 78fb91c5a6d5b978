"""Writes events in the schema that a source's config, or its registry, names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from streamgrad.codecs.avro.row_encoder import RowEncoder
from streamgrad.codecs.avro.schemas import column_name
from streamgrad.codecs.avro.value_encoder import ValueEncoder
from streamgrad.codecs.codec import Encoder
from streamgrad.codecs.wire import BARE, Wire
from streamgrad.config import Source
from streamgrad.errors import ConfigError
from streamgrad.events.cells import Cells

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry


class AvroEncoder(Encoder):
    """With a registry, this registers the config's schema, or else writes the topic's latest."""

    def __init__(self, source: Source, wire: Wire, registry: Registry | None) -> None:
        self._registry, self._topic = registry, source.topics[0]
        self._frame: bytes | None = None
        if registry is None:
            self._frame, schema = list(wire.schemas.items())[-1]
        elif source.schema:
            schema = source.avro_schema()
        elif latest := next(registry.versions(self._topic), None):
            self._frame, schema = latest
        else:
            raise ConfigError(
                f"the registry has no Avro schema for {self._topic}-value; "
                'set source.schema = "FILE.avsc" to register one'
            )
        self._schema, self._values = schema, ValueEncoder(schema)
        self.bodies = Wire("avro", "bare", {BARE: schema})
        fields = schema.get("fields") if isinstance(schema, dict) else None
        self.columns = fields and [column_name(field) for field in fields]
        if RowEncoder.suits(schema):
            self._rows = RowEncoder(schema)
            self.flat_tree = self._rows.tree

    def encode(self, value: Any) -> bytes:
        return self._values.encode(value)

    def encode_cells(self, cells: Cells) -> list[bytes | None]:
        return self._rows.encode(cells)

    def frame(self) -> bytes:
        if self._frame is None and self._registry:
            self._frame = self._registry.register(self._topic, self._schema)
        return self._frame or BARE
