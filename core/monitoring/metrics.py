"""Prometheus metrics, computed when they are scraped so that learning pays nothing for them."""

from collections.abc import Callable, Collection, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamgrad.model.state import ModelState
from streamgrad.monitoring.costs import WINDOWS, running_cost
from streamgrad.protocol.records import Partition


class ModelCollector:
    """`partitions` gives those that the service answers for, or None for all."""

    def __init__(
        self,
        pipeline: str,
        model: Callable[[], ModelState | None],
        partitions: Callable[[], Collection[Partition] | None],
    ) -> None:
        self._pipeline = pipeline
        self._model = model
        self._partitions = partitions

    def collect(self) -> Iterator[Metric]:
        if (model := self._model()) is None:
            return
        head, recent, ours = model.head, model.costs.recent(), self._partitions()
        meaning = "Mean before-update cost of the last `window` events"
        overall = GaugeMetricFamily("streamgrad_cost", f"{meaning}.", labels=["pipeline", "window"])
        by_partition = GaugeMetricFamily(
            "streamgrad_partition_cost",
            f"{meaning} of a partition.",
            labels=["pipeline", "topic", "partition", "window"],
        )
        views = [(overall, [self._pipeline], recent)] + [
            (
                by_partition,
                [self._pipeline, p.topic, str(p.partition)],
                recent[recent["partition"] == n],
            )
            for n, p in enumerate(head.progress)
            if ours is None or p.key in ours
        ]
        for family, labels, events in views:
            for window in WINDOWS:
                if (cost := running_cost(events, window)) is not None:
                    family.add_metric([*labels, str(window)], cost)
        events_total = CounterMetricFamily(
            "streamgrad_events", "Source offsets in the model.", labels=["pipeline", "outcome"]
        )
        for outcome in ("learned", "rejected", "skipped", "lost"):
            events_total.add_metric([self._pipeline, outcome], head.total(outcome))
        yield from (overall, by_partition, events_total)
