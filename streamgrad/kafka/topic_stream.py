"""A bounded range of the config's source topics, as a stream of events."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

import numpy as np
from confluent_kafka import Message

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.read_ahead import read_ahead
from streamgrad.events.request import FieldRequest
from streamgrad.events.stream import EventSlice, EventStream, OnProgress
from streamgrad.events.time_order import Run, in_time_order
from streamgrad.jit import Array
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.decoding import MessageDecoder
from streamgrad.kafka.event_times import EventTimes, as_objects
from streamgrad.kafka.topics import (
    Position,
    headers_of,
    offset_ranges,
    offsets_of,
    range_consumer,
    read_with,
)
from streamgrad.model.records import Partition
from streamgrad.protocol.staging import positions_of

Bounds = tuple[Position, Position]

_EVENTS_HELD = 200_000  # about, of all partitions together
_EVENTS_A_SLICE = 1500


class TopicStream(EventStream):
    """The range is fixed at the start. Its events come in time order, the same each time."""

    is_in_time_order = True

    def __init__(self, config: Config, cluster: Cluster, ranges: Mapping[Partition, range]) -> None:
        self._config, self._source = config, config.require_source()
        self._cluster, self._ranges = cluster, ranges
        self.name, self.partitions = ", ".join(self._source.topics), len(self._ranges)
        self._total = sum(map(len, self._ranges.values()))
        if not self._total:
            raise DataError(f"{self.name} has no events in that range")

    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        decoder, done = MessageDecoder(self._source, request), 0
        for run in read_ahead(self._merged(), 1):
            for start in range(0, len(run.keys), _EVENTS_A_SLICE):
                times, (owners, offsets, kept) = run.take(slice(start, start + _EVENTS_A_SLICE))
                payloads, headers = list(map(Message.value, kept)), headers_of(kept.tolist())
                rows, positions = (
                    range(done, done := done + len(kept)),
                    positions_of(owners, offsets, headers),
                )
                cells = decoder.decode(payloads, kept.tolist())
                yield EventSlice(
                    cells, f"{self.name} in time order", rows, payloads, positions, times
                )
                if self.on_progress:
                    self.on_progress(len(kept), done / self._total)

    def _merged(self) -> Iterator[Run]:
        times, size = EventTimes(self._config), max(_EVENTS_HELD // self.partitions, 1000)

        def blocks(owner: int, partition: Partition, span: range) -> Iterator[tuple[Array, Any]]:
            while span:
                runs = read_with(consumer, {partition: span[:size]})
                span = span[size:]
                if messages := [message for run in runs for message in run]:
                    columns = (
                        np.full(len(messages), owner, np.int32),
                        offsets_of(messages),
                        as_objects(messages),
                    )
                    yield times.of(messages, list(map(Message.value, messages))), columns

        with closing(range_consumer(self._cluster, self._config.names.readers_group)) as consumer:
            partitions = (blocks(owner, *item) for owner, item in enumerate(self._ranges.items()))
            yield from in_time_order(partitions, _EVENTS_HELD)


class HeldEvents(TopicStream):
    """Fetched once, to be read several times. `owners` are positions in `ranges`."""

    def __init__(self, config: Config, cluster: Cluster, ranges: Mapping[Partition, range]) -> None:
        super().__init__(config, cluster, ranges)
        self._runs = list(super()._merged())
        self.owners, self.offsets = (
            np.concatenate([np.zeros(0, np.int32), *(run.columns[at] for run in self._runs)])
            for at in range(2)
        )

    def _merged(self) -> Iterator[Run]:
        return iter(self._runs)


def topic_stream(config: Config, bounds: Bounds, on_progress: OnProgress | None) -> TopicStream:
    cluster = Cluster(config.kafka_properties())
    ranges = offset_ranges(cluster, config.require_source().topics, *bounds)
    (stream := TopicStream(config, cluster, ranges)).on_progress = on_progress
    return stream
