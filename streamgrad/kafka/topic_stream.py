"""A bounded range of the config's source topics, as a stream of events."""

from collections.abc import Iterator

import numpy as np
from confluent_kafka import Message

from streamgrad.codecs.formats import topic_decoder
from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.read_ahead import read_ahead
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream, OnProgress
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.topics import Position, headers_of, offset_ranges, offsets_of, read_ranges
from streamgrad.protocol.staging import positions_of

Bounds = tuple[Position, Position]


class TopicStream(EventStream):
    """The range is fixed at the start. Partitions are read in turn, so that the order repeats."""

    def __init__(self, config: Config, bounds: Bounds, on_progress: OnProgress | None) -> None:
        self._config, self._source = config, config.require_source()
        self._cluster = Cluster(config.kafka_properties())
        self._ranges = offset_ranges(self._cluster, self._source.topics, *bounds)
        self.name, self.partitions = ", ".join(self._source.topics), len(self._ranges)
        self.on_progress = on_progress
        self._total = sum(map(len, self._ranges.values()))
        if not self._total:
            raise DataError(f"{self.name} has no events in that range")

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        decoder, done = topic_decoder(self._source, request), 0
        for owner, (partition, span) in enumerate(self._ranges.items()):
            origin, row = f"{partition} from offset {span.start:,}", 0
            runs = read_ranges(self._cluster, self._config.names.readers_group, {partition: span})
            for messages in read_ahead(runs) if span else ():
                payloads, headers = list(map(Message.value, messages)), headers_of(messages)
                owners = np.full(len(messages), owner, np.int32)
                positions = positions_of(owners, offsets_of(messages), headers)
                rows = range(row, row := row + len(messages))
                yield EventSlice(
                    decoder.decode(payloads, headers), origin, rows, payloads, positions
                )
                done += len(messages)
                if self.on_progress:
                    self.on_progress(len(messages), done / self._total)
