"""The join service: a member of the joiners' group, which joins the partitions that it is given."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaException, TopicPartition

from streamgrad.config import Config
from streamgrad.consumers.join.examples import require_join
from streamgrad.consumers.join.health import JoinHealth
from streamgrad.consumers.join.session import JoinSession
from streamgrad.consumers.runtime.service import patiently, step_until
from streamgrad.errors import Unavailable
from streamgrad.kafka.cluster import Cluster, assign_paused, kafka_errors, raise_if_final
from streamgrad.kafka.loop import ensure_loop_topics, require_retention, settle_loop

log = logging.getLogger(__name__)

_COMMIT_EVERY_S = 0.2
_IDLE_COMMIT_EVERY_S = 1.0


def ensure_join_topics(cluster: Cluster, config: Config) -> None:
    partitions = ensure_loop_topics(cluster, config)
    require_retention(cluster, config.names.loop_topics, require_join(config))
    cluster.ensure_topic(config.require_source().topics[0], partitions, {})


class Joiner:
    def __init__(self, config: Config, cluster: Cluster, health: JoinHealth) -> None:
        self._health = health
        self.topic = config.names.loop_topics[0]
        self._config = config
        self._cluster = cluster
        self._session: JoinSession | None = None
        self._numbers: set[int] = set()
        self._committed_s = 0.0
        self._member = cluster.consumer(config.names.joiners_group)
        self._member.subscribe([self.topic], self._on_assign, self._on_revoke, self._on_revoke)

    def step(self) -> None:
        """After any failure the work starts again from what was committed."""
        self._health.stepped_s = time.time()
        try:
            with kafka_errors("in the join"):
                self._step()
        except Unavailable:
            self._drop_session()
            raise

    def has_reached(self, ends: dict[int, int]) -> bool:
        """Whether the group as a whole has joined the decisions before these offsets."""
        done = self._session.committed if self._session else {}
        left = [
            n
            for n, end in ends.items()
            if n not in done or done[n][-1].checkpoint.next_decision < end
        ]
        if not left or self._numbers.intersection(left):
            return not left
        try:
            asked = [TopicPartition(self.topic, number) for number in left]
            return all(p.offset >= ends[p.partition] for p in self._member.committed(asked, 1))
        except KafkaException:
            return False

    def close(self) -> None:
        self._drop_session()
        self._member.close()

    def _step(self) -> None:
        self._attend_group(0 if self._numbers else 0.1)
        if not self._numbers:
            self._health.note(None, Counter())
            _hear_from(self._cluster, self.topic, self._health)
            return
        if self._session is None:
            numbers = sorted(self._numbers)
            self._session = JoinSession(self._config, self._cluster, self._member, numbers)
        session = self._session
        session.step()
        self._health.heard_s = session.probed_s
        every_s = _COMMIT_EVERY_S if session.has_examples else _IDLE_COMMIT_EVERY_S
        if session.is_full or time.monotonic() - self._committed_s >= every_s:
            # In this order, the generation is one in which the partitions were still ours.
            group = self._member.consumer_group_metadata()
            self._attend_group(0)
            if self._session is session:
                self._health.note(session.joins, session.commit(group))
            self._committed_s = time.monotonic()

    def _attend_group(self, timeout_s: float) -> None:
        while (message := self._member.poll(timeout_s)) is not None:
            raise_if_final(message.error(), "to join the group")
            timeout_s = 0

    def _on_assign(self, consumer: Consumer, added: list[TopicPartition]) -> None:
        assign_paused(consumer, added)
        self._reassign(self._numbers | {partition.partition for partition in added})
        if added:
            log.info("Joining partitions %s", ", ".join(map(str, sorted(self._numbers))))

    def _on_revoke(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self._reassign(self._numbers - {partition.partition for partition in removed})

    def _reassign(self, numbers: set[int]) -> None:
        if numbers != self._numbers:
            self._numbers = numbers
            self._drop_session()

    def _drop_session(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


def run_joiner(
    config: Config,
    cluster: Cluster,
    should_stop: Callable[[], bool],
    metrics: tuple[str, int] | None,
    until_end: bool = False,
    takes_over: bool = False,
) -> Counter[str]:
    """Join until told to stop, or until the decisions that are there now are done."""
    health = JoinHealth(config, require_join(config))
    config, other_owner = patiently(partial(settle_loop, cluster, config, takes_over))
    if other_owner:  # its window decides the retention
        patiently(lambda: ensure_loop_topics(cluster, config))
    else:
        patiently(lambda: ensure_join_topics(cluster, config))
    if metrics:
        from streamgrad.monitoring.http import serve_endpoints

        serve_endpoints(health, metrics, health.why_unhealthy, health.why_unready)
    if other_owner:
        log.warning(
            'Joining nothing: "%s" fills the source topic, with other settings. '
            "To replace it, start `streamgrad join --take-over`",
            other_owner,
        )
        step_until(lambda: should_stop() or until_end, partial(_stand_by, cluster, config, health))
        return health.counts
    with closing(Joiner(config, cluster, health)) as joiner:
        ends = patiently(lambda: _ends(cluster, joiner.topic)) if until_end else {}
        step_until(lambda: should_stop() or (until_end and joiner.has_reached(ends)), joiner.step)
        return health.counts


def _stand_by(cluster: Cluster, config: Config, health: JoinHealth) -> None:
    time.sleep(0.1)
    health.stepped_s = time.time()
    _hear_from(cluster, config.names.decisions_topic, health)


def _hear_from(cluster: Cluster, topic: str, health: JoinHealth) -> None:
    if time.time() - health.heard_s > _IDLE_COMMIT_EVERY_S:
        cluster.describe([topic])
        health.heard_s = time.time()


def _ends(cluster: Cluster, topic: str) -> dict[int, int]:
    """Of the partitions that hold anything."""
    firsts = cluster.first_offsets(cluster.partitions([topic]))
    return {p.number: end for p, end in cluster.end_offsets(firsts).items() if end > firsts[p]}
