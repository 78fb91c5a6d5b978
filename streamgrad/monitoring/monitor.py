"""What a service tells its operator. It is worked out when asked, so learning pays nothing."""

import threading
import time
from collections.abc import Iterator

from prometheus_client.core import Metric

from streamgrad.config import Config
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.state import ModelState
from streamgrad.monitoring.lag import Bounds, BrokerProbe, Waits
from streamgrad.monitoring.metrics import model_metrics
from streamgrad.monitoring.roles import ReducerRole, WorkerRole
from streamgrad.monitoring.series import gauge, of_pipeline
from streamgrad.reports.status import lags

STUCK_AFTER_S = 300.0  # far longer than compiling, or than any request to Kafka may take


class Monitor:
    """A Prometheus collector, and the answers to health and readiness probes."""

    def __init__(self, config: Config, cluster: Cluster, role: WorkerRole | ReducerRole) -> None:
        self.stepped_s = time.monotonic()
        self._pipeline = config.name
        self._role = role
        self._probe = BrokerProbe(config, cluster, role.partitions)
        self._waits = Waits()
        self._lock = threading.Lock()

    def why_unhealthy(self) -> str | None:
        """Only what a restart may mend, which a broker that is down is not."""
        idle_s = time.monotonic() - self.stepped_s
        return f"stuck in one step for {idle_s:.0f} s" if idle_s > STUCK_AFTER_S else None

    def why_unready(self) -> str | None:
        return self._why_unready(self._probe.bounds())

    def collect(self) -> list[Metric]:
        bounds = self._probe.bounds()
        with self._lock:
            return of_pipeline(self._pipeline, self._families(bounds))

    def _why_unready(self, bounds: Bounds | None) -> str | None:
        if bounds is None:
            return "Kafka does not answer"
        return self.why_unhealthy() if self._has_caught_up() else "reading the model log"

    def _has_caught_up(self) -> bool:
        end = self._probe.model_log_end
        return end is not None and self._role.loop.follower.next_offset >= end

    def _families(self, bounds: Bounds | None) -> Iterator[Metric]:
        ready = {self._role.name: self._why_unready(bounds) is None}
        yield gauge("ready", "1 if /readyz says that the service is ready.", ready, "role")
        yield gauge("broker_up", "1 if Kafka answered when last asked.", bounds is not None)
        # On the way through old versions, counters would seem to have been reset.
        has_caught_up = self._has_caught_up()
        model = self._role.loop.follower.state if has_caught_up else None
        yield from self._role.metrics(model)
        if model:
            yield from model_metrics(model, self._role.partitions(), time.time())
        if bounds and has_caught_up:
            yield from self._lag(model, bounds)

    def _lag(self, model: ModelState | None, bounds: Bounds) -> Iterator[Metric]:
        ours, labels = self._role.partitions(), ("topic", "partition")
        ends = {p: end for p, end in bounds.ends.items() if ours is None or p in ours}
        left = lags(model, bounds.firsts, ends)
        yield gauge("lag_events", "Offsets that the model has yet to take in.", left, *labels)
        waits = self._waits.longest_s(bounds, left)
        yield gauge("lag_seconds", "How long the oldest of those has waited.", waits, *labels)
        frontier = model.head.frontier() if model else {}
        offsets = {partition: frontier.get(partition, 0) for partition in ends}
        yield gauge("next_offset", "The first offset that the model lacks.", offsets, *labels)
