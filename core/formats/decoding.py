"""Chooses the decoder for a topic or a file, and checks that it can find the config's fields."""

from collections.abc import Collection, Iterator
from typing import Any

from streamgrad.config import Config
from streamgrad.errors import ConfigError, near_match
from streamgrad.formats.avro import AvroDecoder
from streamgrad.formats.batches import Encoded, FileBatch
from streamgrad.formats.cells import Cells, Decoder
from streamgrad.formats.json_events import JsonDecoder
from streamgrad.formats.paths import FieldTree

_EVENTS_A_SLICE = 2000


def topic_decoder(config: Config, tree: FieldTree) -> Decoder:
    if config.require_source().format == "json":
        return JsonDecoder(tree)
    return _avro_decoder(config.avro_schema(), tree, "source.schema", optional=())


def _avro_decoder(
    schema: Any, tree: FieldTree, place: str, optional: Collection[str]
) -> AvroDecoder:
    decoder = AvroDecoder(schema, tree)
    for number, name in enumerate(tree.fields):
        if number not in decoder.plan.fields_found and name not in optional:
            hint = near_match(name, decoder.plan.names_seen) or "; correct its name in the config"
            raise ConfigError(f'{place} has no field "{name}"{hint}')
    return decoder


class FileDecoder:
    def __init__(self, tree: FieldTree, optional: Collection[str] = ()) -> None:
        self._tree = tree
        self._optional = optional
        self._path: str | None = None

    def decode(self, batch: FileBatch) -> Iterator[Cells]:
        """The batch's events as cells, a slice at a time."""
        events = batch.events
        if not isinstance(events, Encoded):
            from streamgrad.formats.columns import decode_columns

            yield from decode_columns(events, self._tree)
            return
        if batch.path != self._path:
            self._path = batch.path
            self._decoder: Decoder = (
                JsonDecoder(self._tree)
                if events.format == "json"
                else _avro_decoder(events.schema, self._tree, batch.path, self._optional)
            )
        for start in range(0, len(events), _EVENTS_A_SLICE):
            yield self._decoder.decode(events.payloads[start : start + _EVENTS_A_SLICE])
