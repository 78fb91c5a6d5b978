"""What each command's pictures show, as plain values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.learners.losses.base import Loss, Outcomes
from streamgrad.learners.losses.logistic import weights_by_rank
from streamgrad.model.costs import Sums
from streamgrad.model.state import ModelState
from streamgrad.reports.evaluation import calibration_bins

_WEIGHTS_SHOWN = 15
_MOST_POINTS = 200


class Line(NamedTuple):
    name: str
    x: Sequence[Any]
    y: Sequence[Any]
    style: str = "line"  # or "reference", "mark" or "bars"


class Chart(NamedTuple):
    title: str
    x_label: str
    y_label: str
    lines: list[Line]
    log_x: bool = False
    log_y: bool = False


def training_charts(model: ModelState, status: dict[str, Any]) -> list[Chart]:
    charts = [strongest_weights(model)]
    if objectives := status.get("objectives"):
        if len(objectives) > 1:
            line = Line("", range(len(objectives)), objectives)
            charts.insert(0, Chart("Convergence", "step", "mean cost plus penalty", [line]))
        return charts
    blocks = model.costs.blocks()
    groups = [Sums.over(group) for group in np.array_split(blocks, min(len(blocks), _MOST_POINTS))]
    events = np.cumsum([group.events for group in groups])
    events = (events + status["learned"] - events[-1]).tolist()
    lines = [
        Line("served", events, [group.mean_served_cost() for group in groups]),
        Line("before each update", events, [group.mean_cost() for group in groups]),
        Line("constant", events, [g.baseline_cost(model.loss) for g in groups], "reference"),
    ]
    return [Chart("Cost", "events", status["loss_name"], lines), *charts]


def strongest_weights(model: ModelState) -> Chart:
    """Numbers count per unit of spread, so that they compare with categories and words."""
    spec, spread = model.spec, model.loss.total_size(model.link)
    values, names = (
        model.feature_weights,
        model.names | {1 + row: name for row, name in enumerate(spec.numbers)},
    )
    shown = sorted(names, key=lambda index: abs(values[index]))[-_WEIGHTS_SHOWN:]
    weights = [spread * float(values[index]) for index in shown]
    unit = model.loss.total_unit or spec.label.field
    label = f"{unit}; a number's is per spread" if spec.numbers and spec.scaling else unit
    return Chart(
        "Strongest weights", label, "", [Line("", weights, [names[i] for i in shown], "bars")]
    )


def evaluation_charts(loss: Loss, outcomes: Outcomes) -> list[Chart]:
    if outcomes.predictions.ndim > 1:  # the likeliest class, and whether it came
        is_right = outcomes.predictions.argmax(axis=1) == outcomes.labels
        outcomes = outcomes._replace(
            labels=is_right * 1.0, predictions=outcomes.predictions.max(axis=1)
        )
    bins = calibration_bins(*outcomes[:3])
    predicted, observed = ([found[key] for found in bins] for key in ("predicted", "observed"))
    ends = [min(predicted + observed), max(predicted + observed)]
    lines = [Line("model", predicted, observed), Line("perfect", ends, ends, "reference")]
    charts = [Chart("Calibration, by tenths of the rows", "mean prediction", "mean label", lines)]
    if not loss.has_rates:
        errors = outcomes.predictions - outcomes.labels
        shares = np.linspace(0.005, 0.995, 100)
        errors = np.quantile(errors, shares, weights=outcomes.weights, method="inverted_cdf")
        line = Line("", errors.tolist(), shares.tolist())
        return [*charts, Chart("Errors", "prediction - label", "share of rows below", [line])]
    found, false = (np.cumsum(np.append(0, side[::-1])) for side in weights_by_rank(*outcomes[:3]))
    if found[-1] and false[-1]:
        found, false = found / found[-1], false / false[-1]
        kept = np.unique(np.searchsorted(found + false, np.linspace(0, 2, _MOST_POINTS)))
        lines = [
            Line("model", false[kept].tolist(), found[kept].tolist()),
            Line("chance", [0, 1], [0, 1], "reference"),
        ]
        charts.append(Chart("ROC curve", "false positive rate", "true positive rate", lines))
    return charts
