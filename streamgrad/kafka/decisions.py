"""A server's way of writing decisions and outcomes."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from streamgrad.config import Config

log = logging.getLogger(__name__)

_CLOSE_WAIT_S = 5.0
_WARN_EVERY_S = 10.0
_TROUBLE_S = 10.0  # for which a loss counts as a problem, and after which waiting does
_SETTINGS = {
    "linger.ms": 20,
    "message.timeout.ms": 300_000,  # to outlast a broker's restart
}
_OF_A_DEAD_PRODUCER = (KafkaError._FATAL, KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT)


class DecisionLog:
    """Never waits for Kafka: what cannot be queued or delivered is counted in `lost`."""

    def __init__(
        self,
        new_producer: Callable[..., Producer],
        config: Config,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.decisions, self.outcomes = config.names.loop_topics
        self.seen = config.names.seen_topic if config.logs_sightings else None
        topics = filter(None, [self.decisions, self.outcomes, self.seen])
        self.written = Counter(dict.fromkeys(topics, 0))
        self.lost = self.written.copy()
        self._new_producer, self._clock = new_producer, clock
        self._lock = threading.RLock()
        self._failed: list[tuple[KafkaError, Message]] = []
        self._is_dead = False
        self._producer = self._start()
        self._trouble: tuple[float, str] | None = None
        self._moved_s = clock()  # when nothing waited, or something was last delivered
        self._warned_s = -_WARN_EVERY_S

    @property
    def problem(self) -> str | None:
        """Why records do not reach Kafka, if so."""
        if self._trouble and self._clock() - self._trouble[0] < _TROUBLE_S:
            return f"decisions are not logged: {self._trouble[1]}"
        if len(self._producer) and (waited_s := self._clock() - self._moved_s) > _TROUBLE_S:
            return f"decisions are not logged: Kafka has taken none for {waited_s:.0f} s"
        return None

    def write(self, topic: str, id_: str, record: bytes) -> bool:
        """Say whether the record was queued."""
        with self._lock:
            self.written[topic] += 1
            return self._send(topic, record, id_.encode(), int(1000 * self._clock()))

    def poll(self) -> None:
        """Call this now and then, to learn of failures."""
        with self._lock:
            self._serve()
            if not len(self._producer):
                self._moved_s = self._clock()
            if self._is_dead:
                self._renew()
            failed, self._failed = self._failed, []
            for error, message in failed:
                self._note_loss(message.topic() or "", error.str())

    def close(self) -> None:
        self.poll()
        try:
            left = self._producer.flush(_CLOSE_WAIT_S)
        except KafkaException:
            left = len(self._producer)
        if left:
            log.warning("%d decisions and outcomes did not reach Kafka", left)

    def _start(self) -> Producer:
        return self._new_producer(
            **_SETTINGS, on_delivery=self._on_delivery, error_cb=self._on_error
        )

    def _send(self, topic: str, record: bytes | None, key: bytes | None, time_ms: int) -> bool:
        try:
            self._producer.produce(topic, record, key, timestamp=time_ms)
        except (BufferError, KafkaException) as error:
            if isinstance(error, KafkaException) and error.args[0].code() == KafkaError._FATAL:
                self._renew()
                return self._send(topic, record, key, time_ms)
            self._note_loss(topic, str(error))
            return False
        return True

    def _serve(self) -> None:
        try:
            self._producer.poll(0)
        except KafkaException as error:
            self._on_error(error.args[0])

    def _renew(self) -> None:
        """A producer is dead for good once its partition has lost records that it wrote.

        What it held is sent again. The join takes a decision that comes twice as one.
        """
        self._trouble = self._clock(), "the producer failed, and was replaced"
        log.warning("The producer of decisions failed for good; starting another")
        self._producer.purge(in_queue=True, in_flight=True, blocking=True)
        self._serve()
        self._serve()  # the first may have ended at the fatal error
        failed, self._failed = self._failed, []
        self._producer, self._is_dead = self._start(), False
        for _, message in failed:
            self._send(
                message.topic() or "", message.value(), message.key(), message.timestamp()[1]
            )

    def _on_error(self, error: Any) -> None:
        self._is_dead |= error.fatal() or error.code() == KafkaError._FATAL

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is None:
            self._moved_s = self._clock()
        else:
            self._is_dead |= error.code() in _OF_A_DEAD_PRODUCER
            self._failed.append((error, message))

    def _note_loss(self, topic: str, cause: str) -> None:
        self.lost[topic] += 1
        self._trouble = (now_s := self._clock()), cause
        if now_s - self._warned_s >= _WARN_EVERY_S:
            self._warned_s = now_s
            log.warning("Cannot write to %s: %s (%d lost so far)", topic, cause, self.lost[topic])
