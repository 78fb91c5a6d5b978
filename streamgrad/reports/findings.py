"""A report for Python's callers: its figures, a table and a picture."""

from collections.abc import Callable, Sequence
from typing import Any

from streamgrad.events.stream import EventStream
from streamgrad.model.state import ModelState
from streamgrad.reports.charts import Chart, evaluation_charts, strongest_weights, training_charts
from streamgrad.reports.evaluation import evaluate, outcomes_of
from streamgrad.reports.inspection import describe_model
from streamgrad.reports.segments import segments_of
from streamgrad.reports.status import status_of
from streamgrad.serving.stream_scorer import StreamScorer


class Report(dict[str, Any]):
    """The keys are those of the command's `--json`."""

    def __init__(
        self, figures: dict[str, Any], rows: list[dict[str, Any]], charts: Callable[[], list[Chart]]
    ) -> None:
        super().__init__(figures)
        self.rows, self.charts = rows, charts

    def table(self) -> Any:
        """The `rows` as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.rows)

    def figure(self) -> Any:
        """For matplotlib."""
        from streamgrad.reports.drawing import figure_of

        return figure_of(self.charts())


def evaluation(model: ModelState, stream: EventStream, by: Sequence[str] = ()) -> Report:
    """With `by`, the rows are the segments."""
    scorer = StreamScorer(model)
    outcomes = outcomes_of(scorer.predictions(stream, labelled=True), stream.name)
    figures = evaluate(model.loss, model.link, outcomes)
    figures["rejected"] = scorer.rejects.count
    rows = [
        {"measure": name, "model": figures[name], "constant": value}
        for name, value in figures["baseline"].items()
    ]
    if by:
        stream.on_progress, figures["by"] = None, segments_of(model, stream, by)
        rows = [{"field": name} | one for name, own in figures["by"].items() for one in own]
    return Report(figures, rows, lambda: evaluation_charts(model.loss, outcomes))


def inspection(model: ModelState, top: int) -> Report:
    figures = describe_model(model, top)
    rows = [{"feature": name, "weight": weight} for name, weight in figures["weights"].items()]
    return Report(figures, rows, lambda: [strongest_weights(model)])


def cost_curve(model: ModelState, status: dict[str, Any] | None = None) -> Report:
    """`status` is that of its training, if that is at hand."""
    status = status or status_of(model, {})
    has_curve = len(status.get("objectives", ())) > 1 or len(model.costs.blocks())
    charts = training_charts(model, status)[:-1] if has_curve else []
    rows = [
        {chart.x_label: x} | {line.name or "cost": line.y[at] for line in chart.lines}
        for chart in charts
        for at, x in enumerate(chart.lines[0].x)
    ]
    return Report(status, rows, lambda: charts)
