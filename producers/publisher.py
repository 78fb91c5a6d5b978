"""The one way in which events are published."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from streamgrad.config import Config
from streamgrad.errors import BrokerError, ConfigError
from streamgrad.events.cells import Payloads
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.writer import ANY_PARTITION, Writer

DEFAULT_PARTITIONS = 8
PACING_STEP_S = 0.01
_EVENTS_A_ROUND = 256  # so that their timestamps keep the events' order
_THROUGHPUT = {"linger.ms": 5, "delivery.report.only.error": True}


@dataclass
class _Pace:
    rate: float | None
    due_s: float | None = None  # when the next event is to go out

    def wait_for(self, events: int) -> None:
        if self.rate:
            due_s = self.due_s or time.monotonic()
            time.sleep(max(due_s - time.monotonic(), 0))
            self.due_s = due_s + events / self.rate


class Publisher:
    """Events without keys are dealt to the partitions in turn."""

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        partitions: int | None = None,
        rate: float | None = None,
        topic: str | None = None,
        new_topic_settings: Mapping[str, str] | None = None,
        paced_with: "Publisher | None" = None,
    ) -> None:
        self.topic, *others = [topic] if topic else config.require_source().topics
        if others:
            raise ConfigError(
                "source.topic lists several topics; publish with a config that has one"
            )
        cluster.ensure_topic(self.topic, partitions or DEFAULT_PARTITIONS, new_topic_settings or {})
        self.partitions = len(cluster.partitions([self.topic]))
        if partitions not in (None, self.partitions):
            raise BrokerError(
                f"{self.topic} already exists with {self.partitions} partitions; drop --partitions"
            )
        self.published = 0
        self._writer = Writer(cluster, self.topic, **_THROUGHPUT)
        self._dealt = 0
        self._pace: _Pace = paced_with._pace if paced_with else _Pace(rate)

    def events_a_step(self, events: int) -> int:
        """How many go out at once."""
        return max(int(self._pace.rate * PACING_STEP_S) if self._pace.rate else events, 1)

    def restart_pacing(self) -> None:
        """Do not make up for a pause."""
        self._pace.due_s = None

    def publish(
        self,
        payloads: Payloads,
        keys: Payloads | None = None,
        *,
        partitions: Sequence[int] | None = None,
        timestamps: Sequence[int] | None = None,
        headers: Sequence[Any] | None = None,
    ) -> None:
        if partitions is None and (keys, timestamps, headers) != (None, None, None):
            keys = keys or [None] * len(payloads)
            partitions = [self._next_turn() if key is None else ANY_PARTITION for key in keys]
        given = {
            "keys": keys,
            "partitions": partitions,
            "timestamps": timestamps,
            "headers": headers,
        }
        step = self.events_a_step(len(payloads))
        for start in range(0, len(payloads), step):
            part = payloads[start : start + step]
            columns: Any = {n: c[start : start + step] for n, c in given.items() if c is not None}
            self._pace.wait_for(len(part))
            if columns:
                self._writer.send(part, **columns)
            else:
                for first in range(0, len(part), _EVENTS_A_ROUND):
                    self._deal(part[first : first + _EVENTS_A_ROUND])
            self.published += len(part)

    def _deal(self, payloads: Payloads) -> None:
        """Each partition's share in one go, which the client batches with less work."""
        for first in range(min(self.partitions, len(payloads))):
            partition = (self._dealt + first) % self.partitions
            self._writer.send(payloads[first :: self.partitions], partitions=repeat(partition))
        self._dealt += len(payloads)

    def _next_turn(self) -> int:
        self._dealt += 1
        return (self._dealt - 1) % self.partitions

    def confirm(self) -> None:
        self._writer.confirm()
