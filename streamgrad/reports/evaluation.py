"""How good predictions are, beside always predicting the mean label."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.reasons import OK
from streamgrad.features.rows import Rows
from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss

_CALIBRATION_BINS = 10


class Outcomes(NamedTuple):
    """One entry for each row that could be scored."""

    labels: Array
    predictions: Array
    weights: Array

    @classmethod
    def of(cls, scored: Iterable[tuple[Rows, Array]], source: str) -> Self:
        parts = [
            np.stack([rows.labels, predictions, rows.weights])[:, rows.status == OK]
            for rows, predictions in scored
        ]
        outcomes = cls(*np.concatenate([np.empty((3, 0)), *parts], axis=1))
        if not outcomes.weights.sum():
            raise DataError(f"no row of {source} can be scored against a label")
        return outcomes


def evaluate(loss: Loss, labels: Array, predictions: Array, weights: Array) -> dict[str, Any]:
    mean = float(np.average(labels, weights=weights))
    report: dict[str, Any] = {"rows": len(labels)}
    report |= loss.measures(labels, predictions, weights, mean)
    report["baseline"] = loss.measures(labels, np.full(len(labels), mean), weights, mean)
    if loss.is_binary:
        report["calibration_bins"] = calibration_bins(labels, predictions, weights)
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
