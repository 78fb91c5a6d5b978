"""The one way in which events are published."""

import itertools
import time
from collections.abc import Sequence

from streamgrad.config import Config
from streamgrad.errors import BrokerError, ConfigError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.writer import Writer

DEFAULT_PARTITIONS = 8
_PACING_STEP_S = 0.01
_THROUGHPUT = {"linger.ms": 5, "delivery.report.only.error": True}


class Publisher:
    """Events without keys are dealt to the partitions in turn."""

    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        partitions: int | None = None,
        rate: float | None = None,
    ) -> None:
        topic, *others = config.require_source().topics
        if others:
            raise ConfigError(
                "source.topic lists several topics; publish with a config that has one"
            )
        cluster.ensure_topic(topic, partitions or DEFAULT_PARTITIONS, {})
        existing = len(cluster.partitions([topic]))
        if partitions not in (None, existing):
            raise BrokerError(
                f"{topic} already exists with {existing} partitions; drop --partitions"
            )
        self.published = 0
        self._writer = Writer(cluster, topic, **_THROUGHPUT)
        self._turns = itertools.cycle(range(existing))
        self._rate = rate
        self._due_s: float | None = None  # when the next event is to go out

    def events_a_step(self, events: int) -> int:
        """How many go out at once."""
        return max(int(self._rate * _PACING_STEP_S) if self._rate else events, 1)

    def restart_pacing(self) -> None:
        """Do not make up for a pause."""
        self._due_s = None

    def publish(
        self, payloads: Sequence[bytes], keys: Sequence[bytes | None] | None = None
    ) -> None:
        step = self.events_a_step(len(payloads))
        for start in range(0, len(payloads), step):
            part = payloads[start : start + step]
            if self._rate:
                due_s = self._due_s or time.monotonic()
                time.sleep(max(due_s - time.monotonic(), 0))
                self._due_s = due_s + len(part) / self._rate
            if keys is None:
                self._writer.send(part, partitions=self._turns)
            else:
                self._writer.send(part, keys[start : start + step])
            self.published += len(part)

    def confirm(self) -> None:
        self._writer.confirm()
