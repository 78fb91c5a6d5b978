"""What a joiner tells its operator: log lines, metrics and probes."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamgrad.config import Config, Join
from streamgrad.consumers.join.joins import Joins

if TYPE_CHECKING:
    from prometheus_client.core import Metric

log = logging.getLogger(__name__)

_WARN_EVERY_S = 30.0
_SILENT_AFTER_S = 5.0  # with no answer from Kafka
_STUCK_AFTER_S = 300.0
_LEFT_OUT = {
    "unreadable": "have no key, are not JSON objects, or are too large",
    "stale": "came after their outcomes were let go; raise join.grace_s",
    "misdated": "are dated over five minutes ahead; check the clocks",
    "unclear": 'have an outcome that does not say which result was chosen; give it a "position"',
    "lost": "were deleted by retention before they were joined",
}
_MENDED = {
    "mended": "decisions have timestamps in seconds, or none",
    "misdated outcomes": "outcomes have timestamps in seconds, or far ahead",
}


class JoinHealth:
    def __init__(self, config: Config, join: Join) -> None:
        self.counts: Counter[str] = Counter()  # of what has been committed
        self.heard_s = self.stepped_s = time.time()
        self._pipeline, self._join = config.name, join
        self._held = 0
        self._due_ms: int | None = None
        self._warned: dict[str, float] = {}

    def note(self, joins: Joins | None, done: Counter[str]) -> None:
        """With no `joins`, the joiner has no partitions."""
        self.counts.update(done)
        self._held, self._due_ms = (joins.held, joins.due_ms) if joins else (0, None)
        for kind, cause in _LEFT_OUT.items():
            if done[kind]:
                self._warn(kind, f"{self.counts[kind]:,} decisions were left out: they {cause}")
        for kind, fault in _MENDED.items():
            if done[kind]:
                self._warn(kind, f"{self.counts[kind]:,} {fault}; mend their producer's clock")
        if self.counts["unmatched"] > max(self.counts["matched"], 100) and done["unmatched"]:
            self._warn("unmatched", "Most outcomes match no decision; check ids and join.window_s")
        if joins and joins.is_out_of_room and self._overdue_s() > 2 * self._join.grace_s:
            self._warn(
                "room",
                "The join waits: a window holds more than join.max_outcomes; "
                "raise that, or add joiners",
            )

    def why_unhealthy(self) -> str | None:
        idle_s = time.time() - self.stepped_s
        return f"stuck in one step for {idle_s:.0f} s" if idle_s > _STUCK_AFTER_S else None

    def why_unready(self) -> str | None:
        return "Kafka does not answer" if time.time() - self.heard_s > _SILENT_AFTER_S else None

    def collect(self) -> list["Metric"]:
        from streamgrad.monitoring.series import of_pipeline

        return of_pipeline(self._pipeline, self._families())

    def _families(self) -> Iterator["Metric"]:
        from streamgrad.monitoring.series import counter, gauge

        counts, is_up = self.counts.copy(), self.why_unready() is None
        decisions = {result: counts[result] for result in ("joined", "retried", *_LEFT_OUT)}
        outcomes = {result: counts[result] for result in ("matched", "repeated", "unmatched")}
        outcomes["unclear"] = counts["unclear outcomes"]
        examples = {
            "positive": counts["positive"],
            "negative": counts["examples"] - counts["positive"],
        }
        for noun, values in (
            ("decisions", decisions),
            ("outcomes", outcomes),
            ("examples", examples),
        ):
            yield counter(f"join_{noun}", f"The join's {noun}, by result.", values, "result")
        misdated = {"decisions": counts["mended"], "outcomes": counts["misdated outcomes"]}
        yield counter(
            "join_wrong_times", "Records whose timestamps cannot be right.", misdated, "kind"
        )
        yield gauge("join_held_outcomes", "Outcomes in memory.", self._held)
        yield gauge(
            "join_held_ratio", "Of join.max_outcomes.", self._held / self._join.max_outcomes
        )
        yield gauge(
            "join_overdue_seconds", "Since the next decision's wait ended.", self._overdue_s()
        )
        yield gauge(
            "ready", "1 if /readyz says that the service is ready.", {"join": is_up}, "role"
        )
        yield gauge("broker_up", "1 if Kafka answered when last asked.", is_up)

    def _overdue_s(self) -> float:
        """A decision may have come just after Kafka last answered."""
        unheard_s = self.heard_s + self._join.waits_ms[0] / 1000
        due_s = min(self._due_ms / 1000, unheard_s) if self._due_ms else unheard_s
        return max(time.time() - due_s, 0.0)

    def _warn(self, kind: str, message: str) -> None:
        if time.monotonic() - self._warned.get(kind, -_WARN_EVERY_S) >= _WARN_EVERY_S:
            self._warned[kind] = time.monotonic()
            log.warning("%s", message)
