"""Builds Prometheus metric families from plain values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

MAX_FIELD_SERIES = 500

# One value, or one for each label value or tuple of them. None leaves the series out.
Values = float | Mapping[Any, float | None] | None


def gauge(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"streamgrad_{name}", meaning, labels=labels), values)


def counter(name: str, meaning: str, values: Values, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"streamgrad_{name}", meaning, labels=labels), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([key] if isinstance(key, str) else list(map(str, key)), value)
    return family


def vanished_gauge(fields: Sequence[str]) -> Metric:
    meaning = "1 for a field that nearly all events had, and that the latest lack."
    return gauge("field_vanished", meaning, dict.fromkeys(fields[:MAX_FIELD_SERIES], 1), "field")


def of_pipeline(name: str | None, families: Iterable[Metric]) -> list[Metric]:
    listed = list(families)
    for sample in (sample for family in listed for sample in family.samples if name):
        sample.labels["pipeline"] = name or ""
    return listed
