"""A worker's membership of the consumer group, and the events that it brings."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from confluent_kafka import (
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from streamgrad.codecs.formats import topic_decoder
from streamgrad.config import Config
from streamgrad.errors import BrokerError, Unavailable
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.kafka.cluster import (
    Cluster,
    assign_paused,
    kafka_errors,
    translate,
)
from streamgrad.kafka.topics import headers_of, offsets_of
from streamgrad.model.records import Partition
from streamgrad.protocol.ports import Batch

log = logging.getLogger(__name__)

MAX_BATCH_EVENTS = 1500
_BATCH_BYTES = 512 << 10  # so that a batch stays in the cache from one kernel to the next
_FIRST_BATCH_EVENTS = 50  # until the size of events is known
_REPORT_EVERY_S = 1.0
_RETRY_SHORT_S = 2.0
_START_WAIT_S = 0.1
_WARN_EVERY_S = 60.0


class KafkaMember:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        """Raises ConfigError if the events cannot hold the config's fields."""
        self._source, self._spec = config.require_source(), Spec.of(config)
        self._decoder = topic_decoder(self._source, self._spec.request())
        self.assignment: tuple[Partition, ...] = ()
        self.generation = 0
        self._cluster = cluster
        self._topics, group = self._source.topics, config.names.workers_group
        self._new_consumer = partial(cluster.consumer, group, **{"enable.partition.eof": True})
        self._consumer = self._new_consumer()
        self._is_subscribed = False
        self._owners: dict[Partition, int] = {}
        self._next_offsets = np.zeros(0, np.int64)  # by owner
        self._reading: set[Partition] = set()
        self._before_end: set[Partition] = set()
        self._batch_events = _FIRST_BATCH_EVENTS
        self._unreported: Mapping[Partition, int] = {}
        self._reported_s = 0.0
        self._short: dict[Partition, float] = {}  # that end before the frontier: when to try again
        self._warned_s = -_WARN_EVERY_S

    def decode_for(self, spec: Spec) -> None:
        if spec != self._spec:
            self._spec, self._decoder = spec, topic_decoder(self._source, spec.request())

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        with kafka_errors("to move to the model's frontier"), self._renewed_on_failure():
            self._consumer.pause([TopicPartition(*p) for p in self._reading - offsets.keys()])
            resumed = offsets.keys() - self._reading
            self._consumer.resume([TopicPartition(*p) for p in resumed])
            self._reading, self._before_end = set(offsets), set(offsets)
            self._short = {}
            self._seek(offsets)
        if resumed:
            # An idle connection would notice only after a second; any request wakes it.
            with suppress(KafkaException):
                ends = [TopicPartition(*partition, OFFSET_END) for partition in resumed]
                self._consumer.offsets_for_times(ends, _START_WAIT_S)

    def poll(self, timeout_s: float) -> Batch:
        try:
            with kafka_errors("to read events"), self._renewed_on_failure():
                return self._poll(timeout_s)
        except Unavailable:
            self.generation += 1  # events were taken but not handed on, so the worker starts over
            raise

    def _poll(self, timeout_s: float) -> Batch:
        if not self._is_subscribed:  # not before there is a model to learn for
            self._consumer.subscribe(
                list(self._topics), self._on_assign, self._on_revoke, self._on_revoke
            )
            self._is_subscribed = True
        self._commit_if_due()
        self._retry_short()
        generation = self.generation
        messages = self._consumer.consume(self._batch_events, timeout_s)
        is_short = len(messages) < self._batch_events
        if generation != self.generation:
            messages = []
        ends: dict[Partition, int] = {}
        overtaken: list[Partition] = []
        if any(map(Message.error, messages)):
            for message in messages:
                self._note_event(message, ends, overtaken)
            messages = [message for message in messages if not message.error()]
        owners, offsets = self._locate(messages)
        payloads = list(map(Message.value, messages))
        cells = self._decoder.decode(payloads, headers := headers_of(messages))
        if messages:
            fitting = _BATCH_BYTES * len(messages) // len(cells.data)
            self._batch_events = min(max(fitting, 1), MAX_BATCH_EVENTS)
        drained = is_short and not self._before_end
        return Batch(
            cells, owners, offsets, payloads, drained, ends, self._rejoin(overtaken), headers
        )

    def report(self, frontier: Mapping[Partition, int]) -> None:
        self._unreported = frontier

    def close(self) -> None:
        self._reported_s = 0.0
        self._commit_if_due()
        self._consumer.close()

    @contextmanager
    def _renewed_on_failure(self) -> Iterator[None]:
        """After an error that we do not know, nothing says where the client reads."""
        try:
            yield
        except KafkaException:
            with suppress(KafkaException):
                self._consumer.close()
            self._consumer, self._is_subscribed = self._new_consumer(), False
            self._reassign(set())
            raise

    def _on_assign(self, _: Consumer, added: list[TopicPartition]) -> None:
        assign_paused(self._consumer, added)
        self._reassign({*self.assignment, *(Partition(p.topic, p.partition) for p in added)})

    def _on_revoke(self, _: Consumer, removed: list[TopicPartition]) -> None:
        self._reassign(set(self.assignment) - {Partition(p.topic, p.partition) for p in removed})

    def _reassign(self, partitions: set[Partition]) -> None:
        self.assignment = tuple(sorted(partitions))
        self.generation += 1
        self._owners = {partition: owner for owner, partition in enumerate(self.assignment)}
        self._next_offsets = np.zeros(len(partitions), np.int64)
        self._reading, self._unreported, self._short = set(), {}, {}
        self._consumer.pause([TopicPartition(*partition) for partition in partitions])
        if partitions:
            log.info("Assigned %s", ", ".join(map(str, self.assignment)))

    def _seek(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            self._next_offsets[self._owners[partition]] = offset
        if not all(self._try_seek(TopicPartition(*p, offset)) for p, offset in offsets.items()):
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
        offsets = zip(self.assignment, self._next_offsets.tolist(), strict=True)
        places = [TopicPartition(*partition, offset) for partition, offset in offsets]
        try:
            self._consumer.incremental_unassign(places)
            self._consumer.incremental_assign(places)
        except KafkaException:  # the group's protocol is eager
            self._consumer.assign(places)
        self._consumer.pause([TopicPartition(*p) for p in set(self.assignment) - self._reading])

    def _locate(self, messages: list[Message]) -> tuple[Array, Array]:
        """Each message's owner and offset, with as few calls on messages as will do."""
        count = len(messages)
        if not count:
            return np.zeros(0, np.int32), np.zeros(0, np.int64)
        keys: list[Any] = list(map(Message.partition, messages))
        if len(self._topics) > 1:
            keys = list(zip(map(Message.topic, messages), keys, strict=True))
        owners, offsets = np.empty(count, np.int32), np.empty(count, np.int64)
        start = 0
        for _, run in groupby(keys):
            stop = start + len(list(run))
            owner = self._owners[messages[start].topic(), messages[start].partition()]  # type: ignore[index]
            owners[start:stop], offsets[start:stop] = owner, offsets_of(messages[start:stop])
            self._next_offsets[owner], start = offsets[stop - 1] + 1, stop
        return owners, offsets

    def _note_event(
        self, message: Message, ends: dict[Partition, int], overtaken: list[Partition]
    ) -> None:
        if (error := message.error()) is None:
            return
        partition = Partition(message.topic() or "", message.partition() or 0)
        if error.code() == KafkaError._PARTITION_EOF:
            if partition in self._reading:
                ends[partition] = message.offset() or 0
                self._before_end.discard(partition)
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            overtaken += [partition] if partition in self._reading else []
        elif isinstance(fault := translate(error, f"to read {partition.topic}"), BrokerError):
            raise fault
        elif error.fatal():
            raise BrokerError(f"the Kafka consumer failed for good: {error.str()}")
        else:
            log.warning("%s", fault)

    def _rejoin(self, overtaken: list[Partition]) -> dict[Partition, int]:
        """Go on where retention has left partitions to start, and give those offsets."""
        if not overtaken:
            return {}
        starts = self._cluster.first_offsets(overtaken)
        for partition, start in starts.items():
            wanted = int(self._next_offsets[self._owners[partition]])
            if start <= wanted:
                self._set_aside(partition, wanted)
                continue
            log.warning(
                "Retention deleted %s offsets %d to %d unread", partition, wanted, start - 1
            )
            self._seek({partition: start})
        return starts

    def _set_aside(self, partition: Partition, wanted: int) -> None:
        """A partition that is shorter than the frontier must not hold up the others."""
        self._short[partition] = (now_s := time.monotonic()) + _RETRY_SHORT_S
        self._before_end.discard(partition)
        if now_s - self._warned_s >= _WARN_EVERY_S:
            log.warning("%s ends before offset %d: it is new, or lost its tail", partition, wanted)
            self._warned_s = now_s

    def _retry_short(self) -> None:
        for partition in [p for p, due_s in self._short.items() if due_s <= time.monotonic()]:
            del self._short[partition]
            self._seek({partition: int(self._next_offsets[self._owners[partition]])})

    def _commit_if_due(self) -> None:
        if self._unreported and time.monotonic() - self._reported_s >= _REPORT_EVERY_S:
            offsets = [TopicPartition(*p, offset) for p, offset in self._unreported.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)
            self._unreported, self._reported_s = {}, time.monotonic()
