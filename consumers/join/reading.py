"""Reads decisions and outcomes for one stage of the join."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from streamgrad.consumers.join.partitioning import KeySample
from streamgrad.consumers.join.window import PartitionReader, Record, WindowJoin, mended_times
from streamgrad.errors import Unavailable
from streamgrad.kafka.cluster import translate
from streamgrad.model.records import Partition

_BATCH_RECORDS = 4000


class StageReader:
    def __init__(
        self,
        consumer: Consumer,
        topics: tuple[str, str],
        joins: Mapping[int, WindowJoin],
        queued_bytes: int,
    ) -> None:
        """Each topic's queues may hold `queued_bytes` in all."""
        self.samples: dict[str, KeySample] = {}  # that are to be shown the keys
        self.counts: Counter[str] = Counter()
        self.has_new_keys = False
        self._consumer, self._topics, self._numbers = consumer, topics, list(joins)
        self._most_bytes = queued_bytes // len(joins)
        self.streams: dict[tuple[str, int], PartitionReader] = {}
        for number, join in joins.items():
            self.streams[topics[0], number], self.streams[topics[1], number] = (
                join.decisions,
                join.outcomes,
            )
        self._paused: set[tuple[str, int]] = set()
        self._arrivals: dict[int, tuple[float, int]] = {}  # when outcomes last came, and their time
        consumer.assign([TopicPartition(*p, s.next_offset) for p, s in self.streams.items()])

    def read(self, timeout_s: float) -> None:
        self._limit_queues()
        messages, start = self._consumer.consume(_BATCH_RECORDS, timeout_s), 0
        places = zip(map(Message.topic, messages), map(Message.partition, messages), strict=True)
        place: Any
        for place, run in groupby(places):
            part = messages[start : (start := start + len(list(run)))]
            events = list(filter(Message.error, part))
            if records := [m for m in part if not m.error()] if events else part:
                self._add_records(place, records)
            for event in events:
                self._note_event(place, event)

    def quiet_times(
        self, ends: Mapping[tuple[str, int], int], probed_s: float, grace_s: float
    ) -> dict[int, int]:
        """The time that outcomes have reached, for each partition that is read to its end.

        While outcomes arrive, their own timestamps say so, since their producer may be lagging.
        Only once all is quiet does the clock.
        """
        live = {n: ms for n, (came_s, ms) in self._arrivals.items() if came_s > probed_s - grace_s}
        usual_ms, topic = max(live.values(), default=math.inf), self._topics[1]
        return {
            number: int(min(live.get(number, usual_ms), 1000 * probed_s))
            for number in self._numbers
            if self.streams[topic, number].next_offset >= ends[topic, number]
        }

    def close(self) -> None:
        self._consumer.close()

    def _add_records(self, place: tuple[str, int], messages: list[Message]) -> None:
        values, are_decisions = list(map(Message.value, messages)), place[0] == self._topics[0]
        stamps = list(map(itemgetter(1), map(Message.timestamp, messages)))
        times, mended = mended_times(stamps, int(1000 * time.time()), may_be_ahead=are_decisions)
        self.counts["mended" if are_decisions else "misdated outcomes"] += mended
        offsets: Any = map(Message.offset, messages)
        records: list[Record] = list(
            zip(offsets, times, map(Message.key, messages), values, strict=True)
        )
        self.streams[place].add(records, sum(map(len, filter(None, values))))
        if self.samples:
            self.samples[place[0]].add(place[1], records)
            self.has_new_keys = True
        if not are_decisions:
            self._arrivals[place[1]] = time.time(), times[-1]

    def _note_event(self, place: tuple[str, int], event: Message) -> None:
        error: Any = event.error()
        if error.code() == KafkaError._PARTITION_EOF:  # it may lie past transaction markers
            stream = self.streams[place]
            stream.next_offset = max(stream.next_offset, event.offset() or 0)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise Unavailable(f"{Partition(*place)} no longer holds what the join was to read")
        else:
            raise translate(error, f"to read {place[0]}")

    def _limit_queues(self) -> None:
        most = self._most_bytes
        full = {
            place
            for place, stream in self.streams.items()
            if stream.queued_bytes() > (most // 2 if place in self._paused else most)
        }
        if full != self._paused:
            self._consumer.pause([TopicPartition(*place) for place in full - self._paused])
            self._consumer.resume([TopicPartition(*place) for place in self._paused - full])
            self._paused = full
