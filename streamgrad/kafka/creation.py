"""Creates a topic as safely as the cluster allows."""

import logging
from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

log = logging.getLogger(__name__)

MAX_REPLICAS = 3
_NEEDED = ("cleanup.policy", "retention.ms", "retention.bytes")  # or data would be deleted
_FORBIDDEN = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


def create_topic(
    admin: AdminClient, topic: str, partitions: int, settings: Mapping[str, str], timeout_s: float
) -> None:
    """Raises KafkaException. A broker that is down is not listed, but it can be given replicas."""

    def refusal(replicas: int, config: Mapping[str, str]) -> KafkaError | None:
        new = NewTopic(topic, partitions, replicas, config=dict(config))
        try:
            admin.create_topics([new], request_timeout=timeout_s)[topic].result()
        except KafkaException as error:
            is_there = error.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS
            return None if is_there else error.args[0]
        return None

    needed = {key: value for key, value in settings.items() if key in _NEEDED}
    for replicas in range(MAX_REPLICAS, 0, -1):
        error = refusal(replicas, {"min.insync.replicas": str(replicas // 3 + 1), **settings})
        for fewer in (needed, {}):
            if error and error.code() in _FORBIDDEN:
                log.warning(
                    "Kafka refused settings of %s (%s); asking for fewer", topic, error.str()
                )
                error = refusal(replicas, fewer)
        if error is None:
            return
        if error.code() != KafkaError.INVALID_REPLICATION_FACTOR or replicas == 1:
            raise KafkaException(error)
        if _known_brokers(admin, timeout_s) >= replicas:
            raise KafkaException(KafkaError(KafkaError.BROKER_NOT_AVAILABLE, "a broker is down"))


def _known_brokers(admin: AdminClient, timeout_s: float) -> int:
    """Some clusters place no replica on one that is down. Other topics still name it."""
    known = admin.list_topics(timeout=timeout_s)
    partitions = (each for topic in known.topics.values() for each in topic.partitions.values())
    return len({*known.brokers, *(replica for each in partitions for replica in each.replicas)})
