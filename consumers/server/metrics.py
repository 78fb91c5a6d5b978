"""The server's metrics. Requests only bump plain counters, which a scrape then reads."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from prometheus_client.core import HistogramMetricFamily, Metric

from streamgrad.monitoring.series import counter, gauge, of_pipeline, vanished_gauge
from streamgrad.serving.following import Follower

_BUCKETS_S = (0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class RouteStats:
    def __init__(self) -> None:
        self.statuses = defaultdict(int, {200: 0})
        self.buckets = [0] * (len(_BUCKETS_S) + 1)
        self.total_s = 0.0

    def note(self, status: int, taken_s: float) -> None:
        self.statuses[status] += 1
        self.buckets[bisect_left(_BUCKETS_S, taken_s)] += 1
        self.total_s += taken_s


class ServerMetrics:
    def __init__(
        self,
        follower: Follower,
        paths: Iterable[str],
        vanished: Callable[[], list[str]],
        pipeline: str | None,
    ) -> None:
        self._vanished, self._pipeline = vanished, pipeline
        self.routes = {path: RouteStats() for path in paths}
        self._follower = follower

    def collect(self) -> list[Metric]:
        return of_pipeline(self._pipeline, self._families())

    def _families(self) -> Iterator[Metric]:
        counts = {
            (path, status): count
            for path, stats in self.routes.items()
            for status, count in stats.statuses.items()
        }
        yield counter("requests", "Requests answered.", counts, "path", "status")
        times = HistogramMetricFamily(
            "streamgrad_request_seconds", "From a request's headers to its answer.", labels=["path"]
        )
        for path, stats in self.routes.items():
            buckets = zip([*map(str, _BUCKETS_S), "+Inf"], accumulate(stats.buckets), strict=True)
            times.add_metric([path], list(buckets), stats.total_s)
        yield times
        state, age_s = self._follower.versions.state, self._follower.age_s
        version = state.head.version if state else None
        yield gauge("served_version", "The version that answers requests.", version)
        yield gauge("served_age_seconds", "Since it was last known to be the newest.", age_s)
        yield vanished_gauge(self._vanished())
        if log := self._follower.decision_log:
            yield counter("logged", "Decisions and outcomes to be logged.", log.written, "topic")
            yield counter("log_losses", "Those that did not reach Kafka.", log.lost, "topic")
            yield gauge("log_failing", "1 while decisions do not reach Kafka.", bool(log.problem))
