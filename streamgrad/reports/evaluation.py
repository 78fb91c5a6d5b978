"""How good predictions are, beside always predicting the mean label."""

from collections.abc import Iterable
from itertools import starmap
from typing import Any

import numpy as np

from streamgrad.errors import DataError
from streamgrad.features.rows import Rows
from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Outcomes
from streamgrad.learners.losses.link import Link

_CALIBRATION_BINS = 10


def outcomes_of(scored: Iterable[tuple[Rows, Array]], source: str) -> Outcomes:
    outcomes = Outcomes.joined(starmap(Outcomes.of_rows, scored))
    if not outcomes.weights.sum():
        raise DataError(f"no row of {source} can be scored against a label")
    return outcomes


def evaluate(loss: Loss, link: Link, outcomes: Outcomes) -> dict[str, Any]:
    report: dict[str, Any] = {"rows": len(outcomes.labels)}
    report |= loss.measures(outcomes, link)
    report["baseline"] = loss.measures(loss.constant(outcomes, link), link)
    if loss.is_binary:
        report["calibration_bins"] = calibration_bins(*outcomes[:3])
    return report


def calibration_bins(labels: Array, predictions: Array, weights: Array) -> list[dict[str, float]]:
    """Predicted and observed rates in each tenth of the rows, by prediction."""
    return [
        {
            "rows": len(rows),
            "predicted": float(np.average(predictions[rows], weights=weights[rows])),
            "observed": float(np.average(labels[rows], weights=weights[rows])),
        }
        for rows in np.array_split(np.argsort(predictions), _CALIBRATION_BINS)
        if weights[rows].sum()
    ]
