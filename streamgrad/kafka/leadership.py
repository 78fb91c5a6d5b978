"""Which of several reducers works: the one that their group gives the updates topic to."""

from confluent_kafka import Consumer, TopicPartition

from streamgrad.kafka.cluster import Cluster, assign_paused, raise_if_final


class Leadership:
    def __init__(self, cluster: Cluster, group: str, topic: str) -> None:
        self._group = group
        self._is_leader = False
        self._consumer = cluster.consumer(group)
        self._consumer.subscribe([topic], self._on_assign, self._on_revoke, self._on_revoke)

    def is_leader(self) -> bool:
        """Call this often: it also keeps the membership alive."""
        message = self._consumer.poll(0)
        if message is not None:
            raise_if_final(message.error(), f"to join {self._group}")
        return self._is_leader

    def close(self) -> None:
        self._consumer.close()

    def _on_assign(self, consumer: Consumer, added: list[TopicPartition]) -> None:
        assign_paused(consumer, added)
        self._is_leader |= bool(added)

    def _on_revoke(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self._is_leader &= not removed
