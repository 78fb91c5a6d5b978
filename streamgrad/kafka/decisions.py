"""The topics of decisions and outcomes, and a server's way of writing to them."""

import logging
import time
from collections import Counter

from confluent_kafka import KafkaError, KafkaException, Message

from streamgrad.config import Config, Join
from streamgrad.errors import BrokerError
from streamgrad.kafka.cluster import Cluster

log = logging.getLogger(__name__)

_CLOSE_WAIT_S = 5.0
_WARN_EVERY_S = 10.0
_SETTINGS = {
    "linger.ms": 20,
    "message.timeout.ms": 300_000,  # to outlast a broker's restart
    "delivery.report.only.error": True,
}


def ensure_loop_topics(cluster: Cluster, config: Config) -> int:
    """Make what is missing of the two topics, and give the number of partitions that both have."""
    topics = config.names.loop_topics
    existing = [count for _, count in cluster.describe(topics).values()]
    wanted = existing[0] if existing else (config.join or Join(window_s=1)).partitions
    for topic in topics:
        cluster.ensure_topic(topic, wanted, {})
    if config.logs_sightings:
        cluster.ensure_topic(config.names.seen_topic, wanted, {})
    decisions, outcomes = (len(cluster.partitions([topic])) for topic in topics)
    if decisions != outcomes:
        raise BrokerError(
            f"{topics[0]} has {decisions} partitions and {topics[1]} has {outcomes}, so an outcome "
            "would not meet its decision. Give both topics the same number."
        )
    return decisions


class DecisionLog:
    """Never waits for Kafka: what cannot be queued or delivered is counted in `lost`."""

    def __init__(self, cluster: Cluster, config: Config) -> None:
        ensure_loop_topics(cluster, config)
        self.decisions, self.outcomes = config.names.loop_topics
        self.seen = config.names.seen_topic if config.logs_sightings else None
        self.written = Counter(
            dict.fromkeys(filter(None, [self.decisions, self.outcomes, self.seen]), 0)
        )
        self.lost = self.written.copy()
        self._producer = cluster.producer(**_SETTINGS, on_delivery=self._on_failure)
        self._warned_s = -_WARN_EVERY_S

    def write(self, topic: str, id_: str, record: bytes) -> bool:
        """Say whether the record was queued."""
        self.written[topic] += 1
        try:
            self._producer.produce(topic, record, id_.encode())
        except (BufferError, KafkaException) as error:
            self._note_loss(topic, str(error))
            return False
        return True

    def poll(self) -> None:
        """Call this now and then, to learn of failures."""
        self._producer.poll(0)

    def close(self) -> None:
        if left := self._producer.flush(_CLOSE_WAIT_S):
            log.warning("%d decisions and outcomes did not reach Kafka", left)

    def _on_failure(self, error: KafkaError, message: Message) -> None:
        self._note_loss(message.topic() or "", error.str())

    def _note_loss(self, topic: str, cause: str) -> None:
        self.lost[topic] += 1
        if time.monotonic() - self._warned_s >= _WARN_EVERY_S:
            self._warned_s = time.monotonic()
            log.warning("Cannot write to %s: %s (%d lost so far)", topic, cause, self.lost[topic])
