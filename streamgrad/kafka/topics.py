"""The source topics as a whole."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from itertools import groupby
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from streamgrad.codecs.payloads import Headers
from streamgrad.config import Config
from streamgrad.errors import BrokerError, Unavailable
from streamgrad.jit import Array
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, raise_if_final
from streamgrad.model.records import Partition

Position = int | datetime | None  # an offset, a message's timestamp, or the partition's own end

_FRESH_S = 0.5  # a topic cannot be deleted, made anew and filled past our offsets this fast


class KafkaTopics:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._cluster = cluster
        self._names = config.learned_topics
        self._sync = config.sync
        self._described_s = -math.inf
        cluster.partitions(self._names)  # fails now if one is missing

    def ids(self) -> dict[str, str]:
        return {topic: topic_id for topic, (topic_id, _) in self._describe().items()}

    def partitions(self) -> list[Partition]:
        counts = {topic: count for topic, (_, count) in self._describe().items()}
        return [Partition(topic, number) for topic in counts for number in range(counts[topic])]

    def start_offsets(self) -> dict[Partition, int]:
        if (time_ms := self._sync.start_time_ms()) is not None:
            return self._cluster.offsets_at(self.partitions(), time_ms)
        if self._sync.start == "end":
            return self._cluster.end_offsets(self.partitions())
        return self._cluster.first_offsets(self.partitions())

    def first_offsets(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]:
        return self._cluster.first_offsets(partitions)

    def end_offsets(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]:
        return self._cluster.end_offsets(partitions)

    def _describe(self) -> dict[str, tuple[str, int]]:
        if time.monotonic() - self._described_s > _FRESH_S:
            self._described = self._cluster.describe(self._names)
            if missing := set(self._names) - set(self._described):
                raise Unavailable(f"the topic {min(missing)} is gone")
            self._described_s = time.monotonic()
        return self._described


def offset_ranges(
    cluster: Cluster, topics: tuple[str, ...], since: Position, until: Position
) -> dict[Partition, range]:
    """What each partition holds now from `since` up to, but not including, `until`."""
    partitions = sorted(cluster.partitions(topics))
    firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)

    def offsets(position: Position, default: Mapping[Partition, int]) -> Mapping[Partition, int]:
        if isinstance(position, datetime):
            return cluster.offsets_at(partitions, max(int(position.timestamp() * 1000), 0))
        return default if position is None else dict.fromkeys(partitions, position)

    starts, stops = offsets(since, firsts), offsets(until, ends)
    return {p: range(max(starts[p], firsts[p]), min(stops[p], ends[p])) for p in partitions}


def read_ranges(
    cluster: Cluster, group: str, ranges: Mapping[Partition, range]
) -> Iterator[list[Message]]:
    """The messages at these offsets, in stretches of one partition, without joining the group."""
    with closing(range_consumer(cluster, group)) as consumer:
        yield from read_with(consumer, ranges)


def range_consumer(cluster: Cluster, group: str) -> Consumer:
    return cluster.consumer(group, **{"enable.partition.eof": True})


def read_with(consumer: Consumer, ranges: Mapping[Partition, range]) -> Iterator[list[Message]]:
    stops = {partition: span.stop for partition, span in ranges.items() if span}
    has_several_topics = len({partition.topic for partition in stops}) > 1
    consumer.assign([TopicPartition(*key, ranges[key].start) for key in stops])
    consumer.resume([TopicPartition(*key) for key in stops])
    heard_s = time.monotonic()
    while stops:
        for run in runs_of(messages := consumer.consume(1500, 0.02), has_several_topics):
            last: Any = run[-1]
            key, error = Partition(last.topic(), last.partition()), last.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                _check_read_error(error, str(key))
            elif (stop := stops.get(key)) is not None:
                if last.offset() + (not error) >= stop:
                    del stops[key]
                    consumer.pause([TopicPartition(*key)])
                    del run[bisect_left(run, stop, key=lambda message: message.offset() or 0) :]
                if run and not error:
                    yield run
        if messages:
            heard_s = time.monotonic()
        elif time.monotonic() - heard_s > 3 * REQUEST_TIMEOUT_S:
            raise Unavailable(f"Kafka sends nothing more of {min(stops)}")


def offsets_of(run: Sequence[Message]) -> Array:
    """Of consecutive messages of one partition, with as few calls on them as will do."""
    low, high = run[0].offset() or 0, run[-1].offset() or 0
    if high - low == len(run) - 1:
        return np.arange(low, high + 1)
    return np.fromiter(map(Message.offset, run), np.int64, len(run))


def headers_of(messages: Sequence[Message]) -> Headers:
    return lambda event: messages[event].headers()


def runs_of(messages: list[Message], has_several_topics: bool) -> Iterator[list[Message]]:
    """An error, or the end of a partition, is a run of its own."""
    keys: Any = map(Message.partition, messages)
    if has_several_topics or any(map(Message.error, messages)):
        errors = map(id, list(map(Message.error, messages)))
        keys = zip(map(Message.topic, messages), keys, errors, strict=True)
    start = 0
    for _, run in groupby(keys):
        yield messages[start : (start := start + len(list(run)))]


def latest_messages(
    cluster: Cluster, group: str, topics: tuple[str, ...], count: int
) -> list[Message]:
    """About `count` of the newest messages, from all partitions alike."""
    partitions = cluster.partitions(topics)
    firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)
    each = math.ceil(count / max(sum(ends[p] > firsts[p] for p in partitions), 1))
    ranges = {p: range(max(firsts[p], ends[p] - each), ends[p]) for p in partitions}
    return [message for messages in read_ranges(cluster, group, ranges) for message in messages]


def _check_read_error(error: KafkaError, place: str) -> None:
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        raise BrokerError(f"retention deleted part of {place} while it was being read")
    raise_if_final(error, f"to read {place}")
