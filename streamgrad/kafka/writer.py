"""Writing to a topic, with the certainty that all arrived."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message

from streamgrad.kafka.cluster import Cluster, translate

ANY_PARTITION = -1
NOW = 0


class Writer:
    def __init__(self, cluster: Cluster, topic: str, **settings: Any) -> None:
        self.topic = topic
        self.last_offset = -1
        self._cluster = cluster
        self._settings = settings | {"on_delivery": self._on_delivery}
        self._producer = cluster.producer(**self._settings)
        self._error: KafkaError | None = None

    def send(
        self,
        values: Iterable[bytes | None],
        keys: Iterable[bytes | None] = repeat(None),
        partitions: Iterable[int] = repeat(ANY_PARTITION),
        timestamps: Iterable[int] = repeat(NOW),
        headers: Iterable[Any] = repeat(None),
    ) -> None:
        """Queue messages, waiting while the queue is full. A failure may show only in `confirm`."""
        produce: Any = self._producer.produce
        topic, rows = self.topic, zip(values, keys, partitions, timestamps, headers, strict=False)
        for value, key, partition, timestamp, listed in rows:
            while not self._error:
                try:
                    # By position, since keywords take the client twice as long.
                    produce(topic, value, key, partition, None, None, timestamp, listed)
                    break
                except BufferError:
                    self._producer.poll(0.005)
                except KafkaException as error:
                    self._error = error.args[0]
        self._producer.poll(0)
        if self._error:
            self.confirm()

    def confirm(self, but_for: int = 0) -> None:
        """Wait until all that was sent is durable, but for so many of the last messages."""
        wait = self._producer.poll if but_for else self._producer.flush
        try:
            while not self._error and len(self._producer) > but_for:
                wait(0.5)
        except KafkaException as fatal:
            self._error = fatal.args[0]
        if error := self._error:
            # A producer that has failed may refuse all further work.
            self._producer.purge(in_queue=True, in_flight=True, blocking=False)
            self._producer, self._error = self._cluster.producer(**self._settings), None
            raise translate(error, f"to write to {self.topic}")

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        self._error = self._error or error
        self.last_offset = message.offset() or 0
