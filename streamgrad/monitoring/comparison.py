"""The metrics of `compare`."""

from typing import Any

from prometheus_client.core import Metric

from streamgrad.monitoring.series import counter, gauge, of_pipeline
from streamgrad.reports.comparison import VERDICTS
from streamgrad.reports.quality import ratio


class ComparisonMetrics:
    """Give it each new `report`."""

    def __init__(self, report: dict[str, Any]) -> None:
        self.report = report

    def collect(self) -> list[Metric]:
        report = self.report
        found = report["challengers"]
        differences = {
            (name, key): ratio(own[key], report["loss"])
            for name, own in found.items()
            for key in ("low", "difference", "high")
        }
        verdicts = {(n, v): own["verdict"] == v for n, own in found.items() for v in VERDICTS}
        meaning = "A challenger's cost less the live one's, over that, and its interval's ends."
        families = [
            counter("compared_events", "Events that all models have scored.", report["events"]),
            gauge("challenger_cost_ratio", meaning, differences, "challenger", "figure"),
            gauge("challenger_verdict", "1 for the verdict.", verdicts, "challenger", "verdict"),
        ]
        return of_pipeline(report["live"], families)
