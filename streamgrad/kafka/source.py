"""Membership of a consumer group, and the events that it brings."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from streamgrad.config import Config
from streamgrad.config.join import LOGGED_FIELD
from streamgrad.errors import Unavailable
from streamgrad.events.request import FieldRequest
from streamgrad.features.spec import Spec
from streamgrad.kafka.cluster import (
    REQUEST_TIMEOUT_S,
    Cluster,
    assign_paused,
    kafka_errors,
    raise_if_final,
    translate,
)
from streamgrad.kafka.decoding import MessageDecoder
from streamgrad.kafka.event_times import EventTimes, FieldReader
from streamgrad.kafka.fetcher import Fetcher, Overtaken
from streamgrad.kafka.topics import headers_of
from streamgrad.model.records import Partition
from streamgrad.protocol.ports import NO_HORIZON, Batch, Horizon

log = logging.getLogger(__name__)

_REPORT_EVERY_S = 1.0


class KafkaMember:
    def __init__(
        self,
        cluster: Cluster,
        config: Config,
        group: str | None = None,
        request_of: Callable[[Spec], FieldRequest] = Spec.request,
    ) -> None:
        """Of the workers' group, or of another, which gets whole messages too.

        Raises ConfigError if the events cannot hold the config's fields.
        """
        self._group, self._request_of = group or config.names.workers_group, request_of
        self._source, self._spec = config.require_source(), Spec.of(config)
        self._decoder = MessageDecoder(self._source, request_of(self._spec))
        self._times = EventTimes(config)
        self._logged = FieldReader(config, LOGGED_FIELD) if config.join else None
        self._keeps_messages = bool(config.label.id or group)
        self._topics = list(config.learned_topics)
        self.assignment: tuple[Partition, ...] = ()
        self.generation = 0
        self._cluster, self._names = cluster, config.names
        self._member = self._new_consumer(self._group)
        self._outsider: Consumer | None = None  # reads what the group has given to others
        self._is_subscribed = False
        self._granted: set[Partition] = set()  # by the group
        self._whole: tuple[Partition, ...] | None = None
        self._reading: set[Partition] = set()
        self._fetcher = self._new_fetcher({})
        self._unreported: Mapping[Partition, int] = {}
        self._reported_s = 0.0

    def decode_for(self, spec: Spec) -> None:
        if spec is not self._spec:
            self._spec, self._decoder = spec, MessageDecoder(self._source, self._request_of(spec))

    def read_as_one(self, partitions: Sequence[Partition] | None) -> None:
        self._whole = None if partitions is None else tuple(sorted(partitions))
        if self._due_assignment() != self.assignment:
            with kafka_errors("to change partitions"), self._renewed_on_failure():
                self._reassign(self._granted)

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        with kafka_errors("to move to the model's frontier"), self._renewed_on_failure():
            consumer, resumed = self._consumer, offsets.keys() - self._reading
            consumer.pause([TopicPartition(*p) for p in self._reading - offsets.keys()])
            self._reading, self._fetcher = set(offsets), self._new_fetcher(offsets)
            self._fetcher.start()
        if resumed:
            self._fetcher.wake()

    def poll(self, timeout_s: float, horizon: Horizon = NO_HORIZON) -> Batch:
        try:
            with kafka_errors("to read events"), self._renewed_on_failure():
                return self._poll(timeout_s, horizon)
        except Unavailable:
            self.generation += 1  # events were taken but not handed on, so the worker starts over
            raise

    def report(self, frontier: Mapping[Partition, int]) -> None:
        self._unreported = frontier

    def committed(self, partitions: Sequence[Partition]) -> dict[Partition, int]:
        """Negative where the group has none. It waits for open transactions."""
        with kafka_errors("to give the group's offsets"):
            asked = [TopicPartition(*partition) for partition in partitions]
            found = self._member.committed(asked, 3 * REQUEST_TIMEOUT_S)
        for error in filter(None, (place.error for place in found)):
            raise translate(error, "to give the group's offsets")
        return {Partition(place.topic, place.partition): place.offset for place in found}

    def membership(self) -> Any:
        """What a transaction needs to commit offsets."""
        return self._member.consumer_group_metadata()

    def close(self) -> None:
        self._reported_s = 0.0
        self._commit_if_due()
        self._close_outsider()
        self._member.close()

    def _poll(self, timeout_s: float, horizon: Horizon) -> Batch:
        if not self._is_subscribed:  # not before there is a model to learn for
            self._member.subscribe(self._topics, self._on_assign, self._on_revoke, self._on_revoke)
            self._is_subscribed = True
        self._commit_if_due()
        if self._outsider is not None and (said := self._member.poll(0)) is not None:
            raise_if_final(said.error(), f"to join {self._group}")
        generation, messages = self.generation, self._fetcher.consume(timeout_s, horizon.until_ms)
        try:
            found = self._fetcher.hand_on(
                messages if generation == self.generation else [], *horizon
            )
        except Overtaken:
            self._reassign(self._granted)
            found = self._fetcher.hand_on([], *horizon)
        cells = self._decoder.decode(found.payloads, found.messages)
        self._fetcher.note_size(len(found.payloads), len(cells.data))
        logged = self._logged.read(found.payloads, ()) if self._logged else None
        parts = found._asdict()
        headers = headers_of(kept) if (kept := parts["messages"]) else None
        return Batch(cells=cells, logged=logged, headers=headers, **parts)

    @property
    def _consumer(self) -> Consumer:
        return self._member if self._outsider is None else self._outsider

    def _new_consumer(self, group: str) -> Consumer:
        return self._cluster.consumer(group, **{"enable.partition.eof": True})

    def _new_fetcher(self, offsets: Mapping[Partition, int]) -> Fetcher:
        return Fetcher(
            self._cluster,
            self._consumer,
            self.assignment,
            offsets,
            self._times,
            self._decoder.needs_messages or self._keeps_messages,
        )

    @contextmanager
    def _renewed_on_failure(self) -> Iterator[None]:
        """After an error that we do not know, nothing says where the client reads."""
        try:
            yield
        except KafkaException:
            with suppress(KafkaException):
                self._member.close()
            self._member, self._is_subscribed = self._new_consumer(self._group), False
            self._reassign(set())
            raise

    def _on_assign(self, _: Consumer, added: list[TopicPartition]) -> None:
        assign_paused(self._member, added)
        self._reassign(self._granted | {Partition(p.topic, p.partition) for p in added})

    def _on_revoke(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self._reassign(self._granted - {Partition(p.topic, p.partition) for p in removed})

    def _due_assignment(self) -> tuple[Partition, ...]:
        if self._whole is None:
            return tuple(sorted(self._granted))
        return (
            tuple(sorted({*self._whole, *self._granted})) if self._whole[0] in self._granted else ()
        )

    def _reassign(self, granted: set[Partition]) -> None:
        self._granted, self._reading, self._unreported = granted, set(), {}
        self.assignment, self.generation = self._due_assignment(), self.generation + 1
        self._member.pause([TopicPartition(*partition) for partition in granted])
        self._close_outsider()
        if not granted.issuperset(self.assignment):
            self._outsider = self._new_consumer(self._names.readers_group)
            assign_paused(self._outsider, [TopicPartition(*p) for p in self.assignment])
        self._fetcher = self._new_fetcher({})
        if self.assignment:
            log.info("Assigned %s", ", ".join(map(str, self.assignment)))

    def _close_outsider(self) -> None:
        if (outsider := self._outsider) is not None:
            self._outsider = None
            with suppress(KafkaException):
                outsider.close()

    def _commit_if_due(self) -> None:
        if self._unreported and time.monotonic() - self._reported_s >= _REPORT_EVERY_S:
            offsets = [TopicPartition(*p, offset) for p, offset in self._unreported.items()]
            with suppress(KafkaException):
                self._member.commit(offsets=offsets, asynchronous=True)
            self._unreported, self._reported_s = {}, time.monotonic()
