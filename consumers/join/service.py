"""The join service: a member of the joiners' group, which joins the partitions that it is given."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from confluent_kafka import Consumer, KafkaException, TopicPartition

from streamgrad.config import Config
from streamgrad.consumers.join.examples import require_join
from streamgrad.consumers.join.session import JoinSession
from streamgrad.consumers.runtime.service import patiently, step_until
from streamgrad.errors import Unavailable
from streamgrad.kafka.cluster import Cluster, assign_paused, kafka_errors, raise_if_final
from streamgrad.kafka.decisions import ensure_loop_topics

if TYPE_CHECKING:
    from prometheus_client.core import Metric

log = logging.getLogger(__name__)

_COMMIT_EVERY_S = 0.2
_IDLE_COMMIT_EVERY_S = 1.0
_WARN_EVERY_S = 30.0
_DROPPED = {
    "unreadable": "have no key, are not JSON objects, or are too large",
    "stale": "came after their outcomes were let go; raise join.grace_s",
    "misdated": "are dated over five minutes ahead; check the clocks",
}
_OUTCOMES = ("matched", "repeated", "unclear", "unmatched")


def ensure_join_topics(cluster: Cluster, config: Config) -> None:
    require_join(config)
    partitions = ensure_loop_topics(cluster, config)
    cluster.ensure_topic(config.require_source().topics[0], partitions, {})


class Joiner:
    def __init__(self, config: Config, cluster: Cluster) -> None:
        self.counts: Counter[str] = Counter()  # of what has been committed
        self.topic = config.names.loop_topics[0]
        self._config = config
        self._cluster = cluster
        self._session: JoinSession | None = None
        self._numbers: set[int] = set()
        self._committed_s = 0.0
        self._warned: dict[str, float] = {}
        self._levels = 0, 0.0  # outcomes held, and the most seconds overdue
        self._member = cluster.consumer(config.names.joiners_group)
        self._member.subscribe([self.topic], self._on_assign, self._on_revoke, self._on_revoke)

    def step(self) -> None:
        """After any failure the work starts again from what was committed."""
        try:
            with kafka_errors("in the join"):
                self._step()
        except Unavailable:
            self._drop_session()
            raise

    def has_reached(self, ends: dict[int, int]) -> bool:
        """Whether the group as a whole has joined the decisions before these offsets."""
        done = self._session.committed if self._session else {}
        left = [n for n, end in ends.items() if n not in done or done[n].next_decision < end]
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

    def collect(self) -> Iterator["Metric"]:
        from streamgrad.monitoring.series import counter, gauge

        counts, (held, overdue_s) = self.counts.copy(), self._levels
        counts["negative"] = counts["examples"] - counts["positive"]
        for noun, results in (
            ("decisions", ("joined", *_DROPPED)),
            ("outcomes", _OUTCOMES),
            ("examples", ("positive", "negative")),
        ):
            values = {result: counts[result] for result in results}
            yield counter(f"join_{noun}", f"The join's {noun}, by result.", values, "result")
        yield gauge("join_held_outcomes", "Outcomes in memory.", held)
        yield gauge("join_overdue_seconds", "Since the next decision's window closed.", overdue_s)

    def _step(self) -> None:
        self._attend_group(0 if self._numbers else 0.1)
        if not self._numbers:
            return
        if self._session is None:
            numbers = sorted(self._numbers)
            self._session = JoinSession(self._config, self._cluster, self._member, numbers)
        session = self._session
        session.step()
        every_s = _COMMIT_EVERY_S if session.has_examples else _IDLE_COMMIT_EVERY_S
        if session.is_full or time.monotonic() - self._committed_s >= every_s:
            # In this order, the generation is one in which the partitions were still ours.
            group = self._member.consumer_group_metadata()
            self._attend_group(0)
            if self._session is session:
                self._note(session, session.commit(group))
            self._committed_s = time.monotonic()

    def _attend_group(self, timeout_s: float) -> None:
        while (message := self._member.poll(timeout_s)) is not None:
            raise_if_final(message.error(), "to join the group")
            timeout_s = 0

    def _note(self, session: JoinSession, done: Counter[str]) -> None:
        self.counts.update(done)
        joins, now_ms = session.joins.values(), int(1000 * time.time())
        overdue_s = max(join.overdue_ms(now_ms) for join in joins) / 1000
        self._levels = sum(len(join.held) for join in joins), overdue_s
        for kind, cause in _DROPPED.items():
            if done[kind]:
                self._warn(kind, f"{self.counts[kind]:,} decisions were left out: they {cause}")
        if self.counts["unmatched"] > max(self.counts["matched"], 100) and done["unmatched"]:
            self._warn("unmatched", "Most outcomes match no decision; check ids and join.window_s")

    def _warn(self, kind: str, message: str) -> None:
        if time.monotonic() - self._warned.get(kind, -_WARN_EVERY_S) >= _WARN_EVERY_S:
            self._warned[kind] = time.monotonic()
            log.warning("%s", message)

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
        session, self._session, self._levels = self._session, None, (0, 0.0)
        if session:
            session.close()


def run_joiner(
    config: Config,
    cluster: Cluster,
    should_stop: Callable[[], bool],
    metrics: tuple[str, int] | None,
    until_end: bool = False,
) -> Counter[str]:
    """Join until told to stop, or until the decisions that are there now are done."""
    patiently(lambda: ensure_join_topics(cluster, config))
    with closing(Joiner(config, cluster)) as joiner:
        if metrics:
            from streamgrad.monitoring.http import serve_endpoints

            serve_endpoints(joiner, metrics)
        ends = patiently(lambda: _ends(cluster, joiner.topic)) if until_end else {}
        step_until(lambda: should_stop() or (until_end and joiner.has_reached(ends)), joiner.step)
        return joiner.counts


def _ends(cluster: Cluster, topic: str) -> dict[int, int]:
    """Of the partitions that hold anything."""
    firsts = cluster.first_offsets(cluster.partitions([topic]))
    return {p.number: end for p, end in cluster.end_offsets(firsts).items() if end > firsts[p]}
