"""Our own topics: the updates, the model log and the rejects."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Self

from confluent_kafka import Consumer, KafkaError, TopicPartition

from streamgrad.kafka.cluster import (
    REQUEST_TIMEOUT_S,
    Cluster,
    kafka_errors,
    raise_if_final,
)
from streamgrad.kafka.writer import Writer
from streamgrad.model.encoding import to_avro
from streamgrad.model.records import Partition, Reject
from streamgrad.protocol.ports import OutOfRange

_MESSAGES_A_READ = 32
_MESSAGES_UNDER_WAY = 3  # with more than five requests waiting, the client's thread spins
_FETCHING = {
    "fetch.max.bytes": 4 << 20,
    "max.partition.fetch.bytes": 4 << 20,
    "queued.max.messages.kbytes": 8 << 10,
    "fetch.queue.backoff.ms": 5,
}


class KafkaLog:
    def __init__(self, cluster: Cluster, topic: str, group: str) -> None:
        """The group is never joined; the client only needs one named."""
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._consumer: Consumer | None = None

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self._cluster, self._topic)

    def open_writer(self) -> Self:
        """A new producer waits up to half a second for its id, which can pass during start-up."""
        self._writer.send(())
        return self

    def append(self, messages: Iterable[bytes]) -> int:
        for message in messages:
            self._writer.send([message])
            self._writer.confirm(but_for=_MESSAGES_UNDER_WAY)
        self._writer.confirm()
        return self._writer.last_offset

    def seek(self, offset: int) -> None:
        if self._consumer is None:
            self._consumer = self._cluster.consumer(self._group, **_FETCHING)
        with kafka_errors(f"to move in {self._topic}"):
            self._consumer.assign([TopicPartition(self._topic, 0, offset)])

    def read(self, timeout_s: float) -> list[tuple[int, bytes]]:
        if self._consumer is None or (first := self._consumer.poll(timeout_s)) is None:
            return []
        read = []
        for message in [first, *self._consumer.consume(_MESSAGES_A_READ, 0)]:
            if (error := message.error()) is None:
                read.append((message.offset() or 0, message.value() or b""))
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise OutOfRange
            else:
                raise_if_final(error, f"to read {self._topic}")
        return read

    def bounds(self) -> tuple[int, int]:
        only = Partition(self._topic, 0)
        return self._cluster.first_offsets([only])[only], self._cluster.end_offsets([only])[only]

    def trim(self, before: int) -> None:
        with kafka_errors(f"to trim {self._topic}"):
            point = [TopicPartition(self._topic, 0, min(before, self.bounds()[1]))]
            asked = self._cluster.admin.delete_records(point, request_timeout=REQUEST_TIMEOUT_S)
            for answer in asked.values():
                answer.result()

    def close(self) -> None:
        if self._consumer is not None:
            self._consumer.close()


class KafkaRejects:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self._cluster, self._topic)

    def deliver(self, rejects: Sequence[Reject]) -> None:
        if rejects:
            self._writer.send(map(to_avro, rejects), (reject.key for reject in rejects))
            self._writer.confirm()
