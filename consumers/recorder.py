"""Saves a range of the source topics as a recording."""

import logging
from collections import Counter
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamgrad.codecs.formats import codec_of, open_registry
from streamgrad.codecs.wire import (
    ID_FRAME_BYTES,
    UnusableSchema,
    frame_of,
    header_frame,
    is_registry_frame,
)
from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.stream import OnProgress
from streamgrad.files.dumps.recording import RecordingWriter
from streamgrad.files.output import replacing
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.topics import Position, offset_ranges, offsets_of, read_ranges

log = logging.getLogger(__name__)


def record(
    config: Config, path: str, since: Position, until: Position, on_progress: OnProgress | None
) -> int:
    """Give the number of events saved. The range is fixed at the start."""
    source, cluster = config.require_source(), Cluster(config.kafka_properties())
    wire, schemas = codec_of(source.format).wire(source), _NewSchemas(config)
    ranges = offset_ranges(cluster, source.topics, since, until)
    total, recorded = sum(map(len, ranges.values())), 0
    with replacing(path) as file:
        if not file.seekable():
            raise DataError(f"{path} is not a regular file, which a recording needs to be")
        writer = RecordingWriter(file, Counter(partition.topic for partition in ranges), wire)
        for messages in read_ranges(cluster, config.names.readers_group, ranges):
            _write_run(writer, messages, schemas)
            recorded += len(messages)
            if on_progress:
                on_progress(len(messages), recorded / total)
        if not recorded:
            raise DataError(f"{', '.join(source.topics)} has no events in that range")
        writer.finish()
    if schemas.unknown:
        log.warning("The registry has no usable schema for %d id(s) in the events", schemas.unknown)
    return recorded


class _NewSchemas:
    """Looks up each schema that the events name, once."""

    def __init__(self, config: Config) -> None:
        self._registry = open_registry(config.require_source())
        self._seen: set[bytes] = set()
        self.unknown = 0

    def named_by(self, values: list[Any], headers: list[Any]) -> dict[bytes, Any]:
        if self._registry is None:
            return {}
        frames = {frame_of(header_frame(listed)) for listed in headers} if any(headers) else set()
        if frames:
            values = [v for v, h in zip(values, headers, strict=True) if not header_frame(h)]
        starts = {value[:ID_FRAME_BYTES] for value in values if value}
        if any(start[0] for start in starts):  # a GUID is longer
            starts = {value for value in values if value}
        found = {}
        for frame in sorted(
            filter(is_registry_frame, {*frames, *map(frame_of, starts)} - self._seen)
        ):
            self._seen.add(frame)
            with suppress(UnusableSchema):
                if (schema := self._registry.schema_of(frame)) is not None:
                    found[frame] = schema
            self.unknown += frame not in found
        return found


def _write_run(writer: RecordingWriter, run: list[Message], schemas: _NewSchemas) -> None:
    first: Any = run[0]
    offsets = offsets_of(run)
    timestamps = np.fromiter(map(itemgetter(1), map(Message.timestamp, run)), np.int64, len(run))
    headers, keys = list(map(Message.headers, run)), list(map(Message.key, run))
    values = list(map(Message.value, run))
    new_schemas = schemas.named_by(values, headers)
    place = first.topic(), first.partition()
    writer.write_block(*place, offsets, timestamps, (headers, keys, values), new_schemas)
