"""The learning curve: whether more data would help."""

import itertools
import math
from typing import Any

import numpy as np

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.stream import OnProgress
from streamgrad.reports.findings import Report
from streamgrad.training.selection.charts import curve_charts
from streamgrad.training.selection.holdout import Holdout, MeasuredLoss, report_heading
from streamgrad.training.solver import Solver

_FEWEST_EXAMPLES = 10
_WIDEST_SPAN = 100  # between the curve's largest and smallest training set
_WIDE_GAP = 0.05  # as a share of the validation loss
_NEAR_PERFECT = 0.001  # as a share of a constant's loss


def learning_curve(
    holdout: Holdout, config: Config, solver: Solver, points: int, on_progress: OnProgress | None
) -> dict[str, Any]:
    """Each training set holds the smaller ones. By time, they are the latest rows."""
    most = len(holdout.training)
    fewest = min(max(most // _WIDEST_SPAN, _FEWEST_EXAMPLES), most)
    sizes = sorted({round(size) for size in np.geomspace(fewest, most, points).tolist()})
    curve = []
    for done, size in zip(itertools.accumulate(sizes), sizes, strict=True):
        part = holdout.training[-size:]
        try:
            fit = holdout.fit(config, solver, part)
        except DataError:
            if size == most:
                raise
            continue  # too few rows to decide the weights, or to hold both classes
        [training], [validation] = (holdout.losses([fit], p) for p in (part, holdout.validation))
        if not math.isfinite(training.mean + validation.mean):
            raise DataError(f"the loss with {size:,} examples is infinite; look for a huge value")
        curve.append(
            {"examples": size, "training_loss": training.mean, "validation_loss": validation.mean}
        )
        if on_progress:
            on_progress(size, done / sum(sizes))
    verdict, advice = _judge(training, validation)
    report = {"points": curve, "baseline_loss": validation.constant}
    return report_heading(holdout, fit, solver) | report | {"verdict": verdict, "advice": advice}


def curve_report(
    holdout: Holdout, config: Config, solver: Solver, points: int, on_progress: OnProgress | None
) -> Report:
    figures = learning_curve(holdout, config, solver, points, on_progress)
    return Report(figures, figures["points"], lambda: curve_charts(figures))


def _judge(training: MeasuredLoss, validation: MeasuredLoss) -> tuple[str, str]:
    """More data can close the gap between the two losses, and can do no more than that."""
    if validation.mean <= _NEAR_PERFECT * validation.constant or not validation.mean:
        return "good fit", "Good fit: the validation loss is all but zero."
    gap = validation.mean - training.mean
    noise = 2 * math.hypot(training.standard_error, validation.standard_error)
    # A few wild predictions are both the gap and its noise, so noise excuses only so much.
    if gap > max(_WIDE_GAP * validation.mean, min(noise, validation.mean / 3)):
        return "high variance", (
            f"High variance: the training loss is {gap / validation.mean:.0%} below the "
            "validation loss. More data will help; so may a higher l2, or fewer features."
        )
    return "high bias", (
        "High bias: the training and validation losses have met, so more data will help little. "
        "Add features or crosses, or lower l2; what is left may also be noise."
    )
