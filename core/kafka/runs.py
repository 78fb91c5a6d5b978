"""Reads ranges of offsets with no Python step for each message."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import groupby
from typing import Any

from confluent_kafka import KafkaError, Message, TopicPartition

from streamgrad.errors import Unavailable
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from streamgrad.kafka.topics import _raise_if_final
from streamgrad.protocol.records import Partition

# Small fetches are still in the cache when they are read.
_SETTINGS = {
    "enable.partition.eof": True,
    "fetch.max.bytes": 1 << 20,
    "queued.min.messages": 5000,
    "fetch.queue.backoff.ms": 1,
}


def read_runs(
    cluster: Cluster, group: str, ranges: Mapping[Partition, range]
) -> Iterator[list[Message]]:
    """The messages at these offsets, in stretches of one partition, without joining the group."""
    stops = {partition: span.stop for partition, span in ranges.items() if span}
    has_several_topics = len({partition.topic for partition in stops}) > 1
    with closing(cluster.consumer(group, **_SETTINGS)) as consumer:
        consumer.assign([TopicPartition(*key, ranges[key].start) for key in stops])
        heard_s = time.monotonic()
        while stops:
            for run in _runs(messages := consumer.consume(1500, 0.02), has_several_topics):
                last: Any = run[-1]
                key, error = Partition(last.topic(), last.partition()), last.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    _raise_if_final(error, str(key))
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


def _runs(messages: list[Message], has_several_topics: bool) -> Iterator[list[Message]]:
    """An error, or the end of a partition, is a run of its own."""
    keys: Any = map(Message.partition, messages)
    if has_several_topics or any(map(Message.error, messages)):
        errors = map(id, list(map(Message.error, messages)))
        keys = zip(map(Message.topic, messages), keys, errors, strict=True)
    start = 0
    for _, run in groupby(keys):
        yield messages[start : (start := start + len(list(run)))]
