"""The join's reading and writing, for as long as it has the same partitions and nothing fails."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from streamgrad.config import Config
from streamgrad.consumers.join.examples import Labeller, require_join
from streamgrad.consumers.join.partitioning import KeySample, find_mismatch, is_widespread
from streamgrad.consumers.join.window import Checkpoint, PartitionReader, Record, WindowJoin
from streamgrad.errors import BrokerError, DataError, Unavailable
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, translate
from streamgrad.kafka.decisions import ensure_loop_topics
from streamgrad.model.records import Partition

log = logging.getLogger(__name__)

_BATCH_RECORDS = 4000
_POLL_S = 0.05
_PROBE_EVERY_S = 0.2
_QUEUED_BYTES = 48 << 20  # for each topic, over all partitions
_UNSENT_BYTES = 8 << 20
_RECENT_OUTCOMES = 1000
_FORMAT_VERSION = 1
_PRODUCER = {
    "linger.ms": 20,
    "delivery.report.only.error": True,
    "transaction.timeout.ms": 10_000,  # a dead joiner's transaction holds up readers this long
    "message.timeout.ms": 0,  # as long as the transaction
    "retry.backoff.ms": 10,  # a transaction may have to wait for the one before it
}


class _Note(msgspec.Struct):
    """Kept with a partition's committed offset: the rest of its checkpoint."""

    version: int
    outcomes_id: str
    first_outcome: int
    forgotten_ms: int | None


class JoinSession:
    def __init__(
        self, config: Config, cluster: Cluster, member: Consumer, numbers: Sequence[int]
    ) -> None:
        self.counts: Counter[str] = Counter()  # since the last commit
        self._join = require_join(config)
        self._cluster = cluster
        self._topics = config.names.loop_topics
        self._output = config.require_source().topics[0]
        self._output_partitions = len(cluster.partitions([self._output]))
        partitions = ensure_loop_topics(cluster, config)
        self._samples = {topic: KeySample(topic, partitions) for topic in self._topics}
        self._outcomes_id = cluster.describe(self._topics)[self._topics[1]][0]
        # The group's generation is what fences a stale joiner. This id only lets a successor end
        # its open transaction at once, and that must come before reading where it got to.
        own_id = {"transactional.id": f"{config.names.joiners_group}.{min(numbers)}"}
        self._producer = cluster.producer(**_PRODUCER, **own_id)
        self._producer.init_transactions(3 * REQUEST_TIMEOUT_S)
        self.committed = self._load_checkpoints(member, numbers)
        labeller = Labeller(config, self.counts)
        self.joins = {
            number: WindowJoin(self._join, labeller, start, self.counts)
            for number, start in self.committed.items()
        }
        self._streams: dict[tuple[str, int], PartitionReader] = {}
        for number, join in self.joins.items():
            self._streams[self._topics[0], number] = join.decisions
            self._streams[self._topics[1], number] = join.outcomes
        self._paused: set[tuple[str, int]] = set()
        self._ends: dict[tuple[str, int], int] = {}
        self._probed_s = 0.0
        self._listening_since_s = time.time()
        self._arrivals: dict[int, tuple[float, int]] = {}  # when outcomes last came, and their time
        self._unsent: list[tuple[int, list[bytes], list[bytes]]] = []
        self._unsent_bytes = 0
        self._recent: Counter[str] = Counter()
        self._has_new_keys = False
        self._reader = cluster.consumer(
            config.names.readers_group, **{"enable.partition.eof": True}
        )
        self._reader.assign([TopicPartition(*p, s.next_offset) for p, s in self._streams.items()])

    @property
    def has_examples(self) -> bool:
        return bool(self._unsent)

    @property
    def is_full(self) -> bool:
        return self._unsent_bytes >= _UNSENT_BYTES

    def step(self) -> None:
        """Read, and label the decisions whose windows have closed."""
        if time.time() - self._probed_s >= _PROBE_EVERY_S:
            self._probe_ends()
        self._add(self._reader.consume(_BATCH_RECORDS, _POLL_S))
        now_ms, quiet = int(1000 * time.time()), self._quiet_times()
        for number, join in self.joins.items():
            has_all = self._is_at_end(self._topics[0], number)
            keys, examples = join.release(now_ms, quiet.get(number), has_all)
            if examples:
                self._unsent.append((number % self._output_partitions, keys, examples))
                self._unsent_bytes += sum(map(len, examples))
        self._limit_queues()

    def commit(self, group: Any) -> Counter[str]:
        """Write the examples and the offsets behind them, all or nothing; give what was done."""
        now = {number: join.checkpoint() for number, join in self.joins.items()}
        if now == self.committed:
            return Counter()
        if self._join.stop_on_mismatch:
            self._check_outcomes()
        producer, produce, topic = self._producer, self._producer.produce, self._output
        producer.begin_transaction()
        try:
            for partition, keys, examples in self._unsent:
                for key, example in zip(keys, examples, strict=True):
                    try:
                        produce(topic, example, key, partition)
                    except BufferError:
                        producer.flush()
                        produce(topic, example, key, partition)
            offsets = [self._as_offset(*each) for each in now.items()]
            producer.send_offsets_to_transaction(offsets, group, REQUEST_TIMEOUT_S)
            producer.commit_transaction(REQUEST_TIMEOUT_S)
        except KafkaException:
            with suppress(KafkaException):  # else the next session or the timeout ends it
                producer.abort_transaction(REQUEST_TIMEOUT_S)
            raise
        done, self.committed, self._unsent, self._unsent_bytes = self.counts.copy(), now, [], 0
        self._recent.update(done)
        if self._recent["matched"] > _RECENT_OUTCOMES:
            self._recent.clear()
        self.counts.clear()
        return done

    def close(self) -> None:
        self._reader.close()

    def _as_offset(self, number: int, checkpoint: Checkpoint) -> TopicPartition:
        note = msgspec.json.encode(_Note(_FORMAT_VERSION, self._outcomes_id, *checkpoint[1:]))
        return TopicPartition(self._topics[0], number, checkpoint.next_decision, note.decode())

    def _load_checkpoints(self, member: Consumer, numbers: Sequence[int]) -> dict[int, Checkpoint]:
        asked = [TopicPartition(self._topics[0], number) for number in numbers]
        stored = member.committed(asked, 3 * REQUEST_TIMEOUT_S)
        partitions = [Partition(topic, number) for topic in self._topics for number in numbers]
        firsts, ends = self._cluster.first_offsets(partitions), self._high_watermarks(partitions)
        checkpoints = {}
        for found in stored:
            if found.error:
                raise translate(found.error, "to give the join's offsets")
            ours, theirs = (Partition(topic, found.partition) for topic in self._topics)
            if found.offset > ends[ours]:
                raise BrokerError(
                    f"{ours} ends before offset {found.offset}, which the join has reached; "
                    "reset its group's offsets"
                )
            if 0 <= found.offset < firsts[ours]:
                log.warning("Retention deleted %s before offset %d unjoined", ours, firsts[ours])
            note = _Note(_FORMAT_VERSION, self._outcomes_id, 0, 0)
            with suppress(msgspec.DecodeError):  # an operator may have set the offset
                note = msgspec.json.decode(found.metadata or "", type=_Note)
            if note.version != _FORMAT_VERSION:
                raise BrokerError("a newer streamgrad wrote the join's offsets; upgrade this one")
            # Where outcomes are gone, their decisions must not turn into negatives.
            is_whole = note.outcomes_id == self._outcomes_id
            is_whole &= firsts[theirs] <= note.first_outcome <= ends[theirs]
            rest = (note.first_outcome, note.forgotten_ms) if is_whole else (firsts[theirs], None)
            checkpoints[found.partition] = Checkpoint(max(found.offset, firsts[ours]), *rest)
        return checkpoints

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
        self._ends = self._high_watermarks(list(self._streams))
        if self._probed_s and time.time() - self._probed_s > max(self._join.grace_s, 2.0):
            self._listening_since_s = time.time()  # producers may have been cut off as well
        self._probed_s = began_s

    def _is_at_end(self, topic: str, number: int) -> bool:
        return self._streams[topic, number].next_offset >= self._ends[topic, number]

    def _quiet_times(self) -> Mapping[int, int]:
        """The time that outcomes have reached, for each partition that is read to its end.

        While outcomes arrive, their own timestamps say so, since their producer may be lagging.
        Only once all is quiet does the clock.
        """
        recently_s = self._probed_s - self._join.grace_s
        if self._listening_since_s > recently_s:
            return {}
        live = {n: ms for n, (came_s, ms) in self._arrivals.items() if came_s > recently_s}
        usual_ms = max(live.values(), default=math.inf)
        return {
            number: int(min(live.get(number, usual_ms), 1000 * self._probed_s))
            for number in self.joins
            if self._is_at_end(self._topics[1], number)
        }

    def _add(self, messages: list[Message]) -> None:
        places = zip(map(Message.topic, messages), map(Message.partition, messages), strict=True)
        start = 0
        place: Any
        for place, run in groupby(places):
            part = messages[start : (start := start + len(list(run)))]
            events = list(filter(Message.error, part))
            if records := [m for m in part if not m.error()] if events else part:
                self._add_records(place, records)
            for event in events:
                self._note_event(place, event)

    def _add_records(self, place: tuple[str, int], messages: list[Message]) -> None:
        values = list(map(Message.value, messages))
        times = list(map(itemgetter(1), map(Message.timestamp, messages)))
        offsets: Any = map(Message.offset, messages)
        records: list[Record] = list(
            zip(offsets, times, map(Message.key, messages), values, strict=True)
        )
        self._streams[place].add(records, sum(map(len, filter(None, values))))
        self._samples[place[0]].add(place[1], records)
        self._has_new_keys = True
        if place[0] == self._topics[1]:
            self._arrivals[place[1]] = time.time(), times[-1]

    def _note_event(self, place: tuple[str, int], event: Message) -> None:
        error: Any = event.error()
        if error.code() == KafkaError._PARTITION_EOF:  # it may lie past transaction markers
            stream = self._streams[place]
            stream.next_offset = max(stream.next_offset, event.offset() or 0)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise Unavailable(f"{Partition(*place)} no longer holds what the join was to read")
        else:
            raise translate(error, f"to read {place[0]}")

    def _limit_queues(self) -> None:
        most = _QUEUED_BYTES // len(self.joins)
        full = {
            place
            for place, stream in self._streams.items()
            if stream.queued_bytes() > (most // 2 if place in self._paused else most)
        }
        if full != self._paused:
            self._reader.pause([TopicPartition(*place) for place in full - self._paused])
            self._reader.resume([TopicPartition(*place) for place in self._paused - full])
            self._paused = full

    def _check_outcomes(self) -> None:
        """Stop before a fault of the producers' becomes a stream of negatives."""
        fault = find_mismatch(*self._samples.values()) if self._has_new_keys else None
        self._has_new_keys, seen = False, self._recent + self.counts
        if is_widespread(seen["unclear"], seen["unclear"] + seen["matched"] + seen["repeated"]):
            item = f' or "{self._join.item}"' if self._join.item else ", or set join.item"
            fault = f'outcomes do not say which result was chosen; give each a "position"{item}'
        if fault:
            raise DataError(f"{fault}\nTo go on regardless, set join.stop_on_mismatch = false.")
