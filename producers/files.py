"""Publishes the rows of files as events."""

from dataclasses import replace
from functools import reduce
from itertools import filterfalse
from typing import Any

from streamgrad.codecs.wire import Encoded
from streamgrad.config import Config
from streamgrad.config.source import is_message_field
from streamgrad.errors import DataError
from streamgrad.events.read_ahead import read_ahead
from streamgrad.features.spec import Spec
from streamgrad.files.batches import FileBatch
from streamgrad.files.file_stream import FileStream
from streamgrad.files.python_events import as_values
from streamgrad.files.reading import across_files, read_files
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.encoding import EventEncoder
from streamgrad.producers.publisher import Publisher


def publish_files(
    config: Config, data: FileStream, partitions: int | None, key: str | None, rate: float | None
) -> int:
    """Give the number of events published."""
    spec, encoder = Spec.of(config), EventEncoder(config)
    columns = encoder.columns and list(dict.fromkeys([*encoder.columns, *([key] if key else [])]))
    # A column that the model reads must be there, under its own name or as the top of a path.
    fields = set(filterfalse(is_message_field, spec.decoded_fields)) - spec.optional_fields()
    needed = {*fields, *(field.split(".")[0] for field in fields), key}
    optional = set(columns or ()) - needed
    request = replace(spec.request(), fields=columns, optional=optional, row_path=None)
    request = across_files(request, spec.inputs, data.paths, data.options)
    batches = read_files(data.paths, data.options, request)
    cluster, publisher = Cluster(config.kafka_properties()), None
    try:
        for batch, payloads in read_ahead((batch, encoder.encode(batch)) for batch in batches):
            # Only now, so that a file that cannot be read leaves no topic behind.
            publisher = publisher or Publisher(config, cluster, partitions, rate)
            publisher.publish(payloads, _keys(batch, key) if key else None)
            if data.on_progress:
                data.on_progress(len(payloads), batch.fraction_read)
    except DataError as error:
        if publisher is None:
            raise
        publisher.confirm()
        raise DataError(
            f"{error}\nOnly the first {publisher.published:,} rows were published."
        ) from None
    if publisher is None:
        return 0
    publisher.confirm()
    return publisher.published


def _keys(batch: FileBatch, field: str) -> list[bytes | None]:
    events = batch.events
    if not isinstance(events, Encoded) and field in events.column_names:
        events = events.select([field])
    found = [_look_up(value, field) for value in as_values(events, as_decoded=True)]
    if all(value is None for value in found):
        raise DataError(f'{batch.place(0)} and those after it have no "{field}" to use as the key')
    return [None if value is None else str(value).encode() for value in found]


def _look_up(event: Any, field: str) -> Any:
    def step(value: Any, name: str) -> Any:
        return value.get(name) if isinstance(value, dict) else None

    flat = step(event, field)
    return reduce(step, field.split("."), event) if flat is None else flat
