"""Reads some partitions from given offsets, and hands their events on in time order."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from streamgrad.errors import BrokerError
from streamgrad.events.cells import Payloads
from streamgrad.events.time_order import Queue, Run, merge_before
from streamgrad.jit import Array
from streamgrad.kafka.cluster import Cluster, translate
from streamgrad.kafka.event_times import EventTimes, as_objects
from streamgrad.kafka.topics import offsets_of, runs_of
from streamgrad.model.records import Partition

log = logging.getLogger(__name__)

MAX_BATCH_EVENTS = 1500
_BATCH_BYTES = 512 << 10  # so that a batch stays in the cache from one kernel to the next
_FIRST_BATCH_EVENTS = 50  # until the size of events is known
_HELD_BATCHES = 200  # for all partitions together; one that is further ahead is paused
_SILENCE_S = 3.0  # of listening, after which a partition with unread events is no longer waited for
_LONGEST_LISTEN_S = 0.2  # between two calls; for the rest, the worker was busy
_RETRY_SHORT_S = 2.0
_START_WAIT_S = 0.1
_WARN_EVERY_S = 60.0


class Overtaken(Exception):
    """Retention has passed events that were read but not handed on."""


class Fetched(NamedTuple):
    owners: Array
    offsets: Array
    times: Array
    payloads: Payloads
    messages: list[Message]  # if they are kept
    drained: bool
    ends: dict[Partition, int]
    starts: dict[Partition, int]
    reached_ms: float | None


@dataclass
class _Reading:
    owner: int
    next_offset: int
    heard_s: float = 0.0  # by the time spent listening
    queue: Queue = field(default_factory=Queue)
    is_behind: bool = True  # whether Kafka has more of it
    is_paused: bool = False
    end: int | None = None  # where Kafka said that it ends, until that is handed on
    retry_s: float | None = None  # if it ends before its offset


class Fetcher:
    """The consumer has `assignment`, paused. A fetcher serves for one place in the partitions."""

    def __init__(
        self,
        cluster: Cluster,
        consumer: Consumer,
        assignment: Sequence[Partition],
        offsets: Mapping[Partition, int],
        times: EventTimes,
        keeps_messages: bool,
    ) -> None:
        self._cluster, self._consumer, self._assignment = cluster, consumer, assignment
        self._times, self._keeps_messages = times, keeps_messages
        owners = {partition: owner for owner, partition in enumerate(assignment)}
        self._reading = {p: _Reading(owners[p], offset) for p, offset in offsets.items()}
        self._has_several_topics = len({partition.topic for partition in assignment}) > 1
        self._batch_events = _FIRST_BATCH_EVENTS
        self._ready: Run | None = None
        self._merged_to: float | None = None
        self._warned_s = -_WARN_EVERY_S
        self._listened_s, self._asked_s = 0.0, time.monotonic()

    def start(self) -> None:
        self._resume(list(self._reading))
        self._seek(list(self._reading))

    def note_size(self, events: int, size_bytes: int) -> None:
        if events:
            self._batch_events = min(max(_BATCH_BYTES * events // size_bytes, 1), MAX_BATCH_EVENTS)

    def consume(self, timeout_s: float, until_ms: float) -> list[Message]:
        """The next messages, for `hand_on`. While events are ready, this only serves the group."""
        for partition, reading in self._reading.items():
            if reading.retry_s is not None and reading.retry_s <= time.monotonic():
                reading.retry_s = None
                self._seek([partition])
        if self._ready and self._ready.keys[0] <= until_ms:
            return []
        since_s, self._asked_s = self._asked_s, time.monotonic()
        self._listened_s += min(self._asked_s - since_s, _LONGEST_LISTEN_S)
        return self._consumer.consume(self._batch_events, timeout_s)

    def hand_on(self, messages: list[Message], until_ms: float, at_least: int) -> Fetched:
        starts = self._take_in(messages)
        self._ready = self._ready or self._merge()
        if messages or not self._ready:
            self._balance()
        ready = self._ready or Run(
            np.zeros(0), (np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, object))
        )
        allowed = max(int(ready.keys.searchsorted(until_ms, "right")), at_least)
        count = min(self._batch_events, allowed)
        times, (owners, offsets, payloads, *kept) = ready.take(slice(count))
        self._ready = ready.take(slice(count, None)) if count < len(ready.keys) else None
        ends = {}
        for partition, reading in () if self._ready else self._reading.items():
            if reading.end is not None and not reading.queue.size:
                ends[partition], reading.end = reading.end, None
        is_dry = not self._ready and not any(
            r.is_behind or r.queue.size for r in self._reading.values()
        )
        return Fetched(
            owners,
            offsets,
            times,
            payloads.tolist(),
            kept[0].tolist() if kept else [],
            is_dry and len(messages) < self._batch_events,
            ends,
            starts,
            float(self._ready.keys[0]) if self._ready else self._merged_to,
        )

    def _take_in(self, messages: list[Message]) -> dict[Partition, int]:
        """Give the offsets at which retention has left partitions to start."""
        overtaken = []
        for run in runs_of(messages, self._has_several_topics):
            partition = Partition(run[0].topic() or "", run[0].partition() or 0)
            reading, error = self._reading.get(partition), run[0].error()
            if error and error.code() not in (
                KafkaError._PARTITION_EOF,
                KafkaError._AUTO_OFFSET_RESET,
            ):
                _check_error(error, partition)
            elif reading and error and error.code() == KafkaError._PARTITION_EOF:
                reading.is_behind, reading.end = False, run[0].offset()
            elif reading and error:
                overtaken.append(partition)
            elif reading:
                payloads, offsets = list(map(Message.value, run)), offsets_of(run)
                columns = [
                    np.full(len(run), reading.owner, np.int32),
                    offsets,
                    as_objects(payloads),
                ]
                columns += [as_objects(run)] if self._keeps_messages else []
                reading.queue.add(self._times.of(run, payloads), tuple(columns))
                reading.next_offset, reading.heard_s = int(offsets[-1]) + 1, self._listened_s
                known: Any = self._consumer.get_watermark_offsets(
                    TopicPartition(*partition), cached=True
                )
                reading.is_behind = reading.next_offset < known[1]
        return self._rejoin(overtaken) if overtaken else {}

    def _merge(self) -> Run | None:
        """All that no event still in Kafka can come before."""
        since_s = self._listened_s - _SILENCE_S
        awaited = [
            r
            for r in self._reading.values()
            if r.is_behind and (r.is_paused or r.heard_s > since_s)
        ]
        before = math.inf
        if earliest := min(awaited, key=lambda reading: reading.queue.latest, default=None):
            before = earliest.queue.latest + (earliest.is_paused or len(self._reading) == 1)
        merged = merge_before((reading.queue for reading in self._reading.values()), before)
        self._merged_to = float(merged.keys[-1]) if merged else self._merged_to
        return merged

    def _balance(self) -> None:
        most = self._batch_events * max(_HELD_BATCHES // max(len(self._reading), 1), 4)
        ahead = [p for p, r in self._reading.items() if not r.is_paused and r.queue.size > most]
        if ahead:
            self._consumer.pause([TopicPartition(*partition) for partition in ahead])
        for partition in ahead:
            self._reading[partition].is_paused = True
        self._resume(
            [p for p, r in self._reading.items() if r.is_paused and r.queue.size < most // 2]
        )

    def _resume(self, partitions: list[Partition]) -> None:
        if not partitions:
            return
        self._consumer.resume([TopicPartition(*partition) for partition in partitions])
        for reading in map(self._reading.__getitem__, partitions):
            reading.is_paused, reading.heard_s = False, self._listened_s

    def wake(self) -> None:
        """An idle connection notices new partitions only after a second; any request wakes it."""
        with suppress(KafkaException):
            ends = [TopicPartition(*partition, OFFSET_END) for partition in self._reading]
            self._consumer.offsets_for_times(ends, _START_WAIT_S)

    def _seek(self, partitions: list[Partition]) -> None:
        if not all(
            self._try_seek(TopicPartition(*p, self._reading[p].next_offset)) for p in partitions
        ):
            self._restart_fetching()

    def _try_seek(self, place: TopicPartition) -> bool:
        deadline = time.monotonic() + _START_WAIT_S
        while True:
            try:
                self._consumer.seek(place)
                return True
            except KafkaException as error:
                if error.args[0].code() != KafkaError._STATE:
                    raise
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)  # a partition that was just assigned takes a moment to start

    def _restart_fetching(self) -> None:
        """After an offset out of range, the client fetches again only once it is assigned anew."""
        offsets = dict.fromkeys(self._assignment, 0) | {
            p: r.next_offset for p, r in self._reading.items()
        }
        places = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
        try:
            self._consumer.incremental_unassign(places)
            self._consumer.incremental_assign(places)
        except KafkaException:  # the group's protocol is eager
            self._consumer.assign(places)
        unread = (
            p for p in self._assignment if p not in self._reading or self._reading[p].is_paused
        )
        self._consumer.pause([TopicPartition(*partition) for partition in unread])

    def _rejoin(self, overtaken: list[Partition]) -> dict[Partition, int]:
        starts = self._cluster.first_offsets(overtaken)
        for partition, start in starts.items():
            reading = self._reading[partition]
            if start <= reading.next_offset:
                self._set_aside(partition, reading)
                continue
            if reading.queue.size or self._ready:
                raise Overtaken
            log.warning(
                "Retention deleted %s offsets %d to %d unread",
                partition,
                reading.next_offset,
                start - 1,
            )
            reading.next_offset, reading.heard_s = start, self._listened_s
            self._seek([partition])
        return {p: start for p, start in starts.items() if self._reading[p].retry_s is None}

    def _set_aside(self, partition: Partition, reading: _Reading) -> None:
        """A partition that is shorter than the frontier must not hold up the others."""
        reading.retry_s, reading.is_behind = (now_s := time.monotonic()) + _RETRY_SHORT_S, False
        if now_s - self._warned_s >= _WARN_EVERY_S:
            log.warning(
                "%s ends before offset %d: it is new, or lost its tail",
                partition,
                reading.next_offset,
            )
            self._warned_s = now_s


def _check_error(error: KafkaError, partition: Partition) -> None:
    if isinstance(fault := translate(error, f"to read {partition.topic}"), BrokerError):
        raise fault
    if error.fatal():
        raise BrokerError(f"the Kafka consumer failed for good: {error.str()}")
    log.warning("%s", fault)
