"""The rejects topic: what is in it, and which of that has been published again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

from confluent_kafka import Consumer, Message, TopicPartition

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, kafka_errors
from streamgrad.kafka.topics import offset_ranges, read_ranges
from streamgrad.model.encoding import from_avro
from streamgrad.model.records import Partition, Reject

_OFFSETS_WORTH_A_SEEK = 200_000


class Listed(NamedTuple):
    reject: Reject
    place: Partition  # in the rejects topic
    offset: int


class Rejects:
    """The offsets of the group NAME.republished say how far rejects have been published again."""

    def __init__(self, config: Config, cluster: Cluster) -> None:
        self._cluster, self._readers = cluster, config.names.readers_group
        self._name = config.name
        self._topic = config.names.rejects_topic
        self._group = config.names.republished_group

    def waiting(self, include_republished: bool = False) -> Iterator[list[Listed]]:
        """Each rejected event once, though a worker that was killed may have reported it twice."""
        if not self._cluster.describe([self._topic]):
            raise DataError(f'"{self._name}" has not run on this cluster, so it has no rejects')
        ranges = offset_ranges(self._cluster, (self._topic,), None, None)
        done = {} if include_republished else self._republished_to(list(ranges))
        seen = set()
        for messages in read_ranges(self._cluster, self._readers, ranges):
            fresh = []
            for message in messages:
                listed = self._listed(message)
                reject = listed.reject
                key = reject.topic, reject.partition, reject.offset, hash(reject.payload)
                if key not in seen and listed.offset >= done.get(listed.place, 0):
                    fresh.append(listed)
                seen.add(key)
            if fresh:
                yield fresh

    def originals(self, rejects: Sequence[Reject]) -> list[Message | None]:
        """The source's own messages, which have the keys and headers, where it still holds them."""
        wanted = defaultdict(list)
        for reject in sorted(rejects, key=lambda reject: reject.offset, reverse=True):
            wanted[Partition(reject.topic, reject.partition)].append(reject.offset)
        topics = tuple(self._cluster.describe({partition.topic for partition in wanted}))
        held = offset_ranges(self._cluster, topics, None, None) if topics else {}
        wanted = {p: [o for o in offsets if o in held.get(p, ())] for p, offsets in wanted.items()}  # type: ignore[assignment]
        keys = [(reject.topic, reject.partition, reject.offset) for reject in rejects]
        found: dict[object, Message | None] = dict.fromkeys(keys)
        while ranges := {p: _next_range(offsets) for p, offsets in wanted.items() if offsets}:
            for messages in read_ranges(self._cluster, self._readers, ranges):
                for message in messages:
                    if (key := (message.topic(), message.partition(), message.offset())) in found:
                        found[key] = message
        return [_if_same(found[key], reject) for key, reject in zip(keys, rejects, strict=True)]

    def mark_republished(self, batch: Sequence[Listed]) -> None:
        ends = {listed.place: listed.offset + 1 for listed in batch}
        offsets = [TopicPartition(*place, end) for place, end in ends.items()]
        with self._group_member("to note which rejects were published again") as consumer:
            consumer.commit(offsets=offsets, asynchronous=False)

    @contextmanager
    def _group_member(self, doing: str) -> Iterator[Consumer]:
        with closing(self._cluster.consumer(self._group)) as consumer, kafka_errors(doing):
            yield consumer

    def _republished_to(self, partitions: list[Partition]) -> dict[Partition, int]:
        with self._group_member("to tell which rejects were published again") as consumer:
            asked = [TopicPartition(*partition) for partition in partitions]
            found = consumer.committed(asked, REQUEST_TIMEOUT_S)
        return {Partition(p.topic, p.partition): p.offset for p in found}

    def _listed(self, message: Message) -> Listed:
        place, offset = Partition(self._topic, message.partition() or 0), message.offset() or 0
        try:
            return Listed(from_avro(Reject, message.value() or b""), place, offset)
        except Exception:  # fastavro has no common base for its errors
            raise DataError(f"{place} offset {offset} was not written by streamgrad") from None


def _next_range(falling_offsets: list[int]) -> range:
    """Take the lowest offsets, as far as reading on is quicker than starting anew."""
    start = last = falling_offsets.pop()
    while falling_offsets and falling_offsets[-1] - last < _OFFSETS_WORTH_A_SEEK:
        last = falling_offsets.pop()
    return range(start, last + 1)


def _if_same(message: Message | None, reject: Reject) -> Message | None:
    """A topic that was made anew has other events at the same offsets."""
    if message is None:
        return None
    value = message.value() or b""
    return (
        message
        if (value[: len(reject.payload)] if reject.truncated else value) == reject.payload
        else None
    )
