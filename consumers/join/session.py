"""The join's reading and writing, for as long as it has the same partitions and nothing fails."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from streamgrad.config import Config
from streamgrad.consumers.join.checkpoints import Stored, as_offset, from_offset
from streamgrad.consumers.join.examples import require_join
from streamgrad.consumers.join.joins import Joins, Place, StageState
from streamgrad.consumers.join.partitioning import KeySample, find_mismatch
from streamgrad.consumers.join.reading import StageReader
from streamgrad.consumers.join.window import Labelled
from streamgrad.errors import DataError
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, translate
from streamgrad.kafka.loop import ensure_loop_topics
from streamgrad.kafka.transactions import transactional_producer
from streamgrad.model.records import Partition

_POLL_S = 0.05
_PROBE_EVERY_S = 0.2
_QUEUED_BYTES = 48 << 20  # for each topic, over all partitions
_UNSENT_BYTES = 8 << 20


class JoinSession:
    def __init__(
        self, config: Config, cluster: Cluster, member: Consumer, numbers: Sequence[int]
    ) -> None:
        self._join, self._cluster = require_join(config), cluster
        self._topics, self._output = config.names.loop_topics, config.require_source().topics[0]
        self._output_partitions = len(cluster.partitions([self._output]))
        partitions = ensure_loop_topics(cluster, config)
        self._outcomes_id = cluster.describe(self._topics)[self._topics[1]][0]
        own_id = f"{config.names.joiners_group}.{min(numbers)}"
        self._producer = transactional_producer(cluster, own_id)
        self._lost = 0
        self.joins = Joins(config, self._load_states(member, numbers))
        # The start is committed too, so that what retention takes from then on is counted.
        self.committed: dict[int, list[StageState]] = {}
        self._readers = [
            StageReader(
                cluster.consumer(config.names.readers_group, **{"enable.partition.eof": True}),
                self._topics,
                {number: self.joins.joins[Place(stage, number)] for number in numbers},
                _QUEUED_BYTES // len(self.joins.waits_ms),
            )
            for stage in range(len(self.joins.waits_ms))
        ]
        self._readers[0].samples = {topic: KeySample(topic, partitions) for topic in self._topics}
        self._ends: dict[tuple[str, int], int] = {}
        self.probed_s = 0.0  # when Kafka last answered
        self._listening_since_s = time.time()
        self._unsent: list[tuple[int, Labelled]] = []
        self._unsent_bytes = 0

    @property
    def has_examples(self) -> bool:
        return bool(self._unsent)

    @property
    def is_full(self) -> bool:
        return self._unsent_bytes >= _UNSENT_BYTES

    def step(self) -> None:
        """Read, and label the decisions whose waits have ended."""
        if time.time() - self.probed_s >= _PROBE_EVERY_S:
            self._probe_ends()
        quiet, grace_s = dict[Place, int](), self._join.grace_s
        for stage, reader in enumerate(self._readers):
            reader.read(_POLL_S / len(self._readers))
            if self._listening_since_s <= self.probed_s - grace_s:
                times = reader.quiet_times(self._ends, self.probed_s, grace_s)
                quiet |= {Place(stage, number): time_ms for number, time_ms in times.items()}
        released = self.joins.release(int(1000 * time.time()), quiet, self._has_all_decisions)
        self._unsent += released.items()
        for labelled in released.values():
            self._unsent_bytes += sum(map(len, chain.from_iterable(map(itemgetter(2), labelled))))

    def commit(self, group: Any) -> Counter[str]:
        """Write the examples and the offsets behind them, all or nothing; give what was done."""
        if (states := self.joins.states()) != self.committed:
            self._check_partitioning()
            self._write(states, group)
        done, lost, self._lost = self.joins.take_counts(), self._lost, 0
        done.update(self._readers[0].counts, lost=lost)
        self._readers[0].counts.clear()
        return done

    def close(self) -> None:
        for reader in self._readers:
            reader.close()

    def _write(self, states: dict[int, list[StageState]], group: Any) -> None:
        producer, produce, topic = self._producer, self._producer.produce, self._output
        producer.begin_transaction()
        try:
            for number, labelled in self._unsent:
                partition = number % self._output_partitions
                for key, example in ((key, e) for _, key, examples in labelled for e in examples):
                    try:
                        produce(topic, example, key, partition)
                    except BufferError:
                        producer.flush()
                        produce(topic, example, key, partition)
            offsets = [
                TopicPartition(self._topics[0], number, *as_offset(stages, self._outcomes_id))
                for number, stages in states.items()
            ]
            producer.send_offsets_to_transaction(offsets, group, REQUEST_TIMEOUT_S)
            producer.commit_transaction(REQUEST_TIMEOUT_S)
        except KafkaException:
            with suppress(KafkaException):  # else the next session or the timeout ends it
                producer.abort_transaction(REQUEST_TIMEOUT_S)
            raise
        self.committed, self._unsent, self._unsent_bytes = states, [], 0

    def _load_states(self, member: Consumer, numbers: Sequence[int]) -> dict[int, list[StageState]]:
        asked = [TopicPartition(self._topics[0], number) for number in numbers]
        offsets = member.committed(asked, 3 * REQUEST_TIMEOUT_S)
        partitions = [Partition(topic, number) for topic in self._topics for number in numbers]
        firsts, ends = self._cluster.first_offsets(partitions), self._high_watermarks(partitions)
        states = {}
        for found in offsets:
            if found.error:
                raise translate(found.error, "to give the join's offsets")
            ours, theirs = (Partition(topic, found.partition) for topic in self._topics)
            stored = Stored(
                (firsts[ours], ends[ours]), (firsts[theirs], ends[theirs]), self._outcomes_id
            )
            states[found.partition], lost = from_offset(
                str(ours), found.offset, found.metadata, stored
            )
            self._lost += lost
        return states

    def _high_watermarks(self, partitions: Sequence[tuple[str, int]]) -> dict[tuple[str, int], int]:
        """Past the end of open transactions too, since those may hold outcomes."""
        asked = self._cluster.admin.list_offsets(
            {TopicPartition(*p): OffsetSpec.latest() for p in partitions},  # type: ignore[no-untyped-call]
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_TIMEOUT_S,
        )
        return {(p.topic, p.partition): answer.result().offset for p, answer in asked.items()}

    def _probe_ends(self) -> None:
        began_s = time.time()
        self._ends = self._high_watermarks(list(self._readers[0].streams))
        if self.probed_s and time.time() - self.probed_s > max(self._join.grace_s, 2.0):
            self._listening_since_s = time.time()  # producers may have been cut off as well
        self.probed_s = began_s

    def _has_all_decisions(self, place: Place) -> bool:
        partition = self._topics[0], place.partition
        return self._readers[place.stage].streams[partition].next_offset >= self._ends[partition]

    def _check_partitioning(self) -> None:
        """Stop before a fault of the producers' becomes a stream of negatives."""
        reader = self._readers[0]
        if self._join.stop_on_mismatch and reader.has_new_keys:
            reader.has_new_keys = False
            if fault := find_mismatch(*reader.samples.values()):
                raise DataError(f"{fault}\nTo go on regardless, set join.stop_on_mismatch = false.")
