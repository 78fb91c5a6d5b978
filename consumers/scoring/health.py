"""The metrics and probes of `score`."""

import time
from collections import Counter

from prometheus_client.core import Metric

from streamgrad.model.records import Partition
from streamgrad.monitoring.monitor import STUCK_AFTER_S
from streamgrad.monitoring.series import counter, gauge, of_pipeline

OUTCOMES = ("scored", "rejected", "skipped", "lost")
_SILENT_AFTER_S = 15.0


class ScoringHealth:
    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline
        self.counts = Counter(dict.fromkeys(OUTCOMES, 0))  # of committed events
        self.lags: dict[Partition, int] = {}
        self.version: int | None = None
        self.stepped_s = self.heard_s = time.monotonic()

    def why_unhealthy(self) -> str | None:
        idle_s = time.monotonic() - self.stepped_s
        return f"stuck in one step for {idle_s:.0f} s" if idle_s > STUCK_AFTER_S else None

    def why_unready(self) -> str | None:
        if self.version is None:
            return "there is no model yet"
        is_silent = time.monotonic() - self.heard_s > _SILENT_AFTER_S
        return "Kafka does not answer" if is_silent else self.why_unhealthy()

    def collect(self) -> list[Metric]:
        ready = {"scorer": self.why_unready() is None}
        families = [
            gauge("ready", "1 if /readyz says that the service is ready.", ready, "role"),
            counter(
                "score_events", "Events that this scorer passed.", dict(self.counts), "outcome"
            ),
            gauge("score_lag_events", "Offsets yet to be scored.", self.lags, "topic", "partition"),
            gauge("score_model_version", "The version that it scores with.", self.version),
        ]
        return of_pipeline(self._pipeline, families)
