"""How good predictions are, beside always predicting the mean label."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.reasons import OK
from streamgrad.features.rows import Rows
from streamgrad.jit import Array

_CALIBRATION_BINS = 10

Metrics = dict[str, float | None]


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


def evaluate(loss: str, labels: Array, predictions: Array, weights: Array) -> dict[str, Any]:
    measure = _classification if loss == "logistic" else _regression
    mean = float(np.average(labels, weights=weights))
    report: dict[str, Any] = {"rows": len(labels)}
    report |= measure(labels, predictions, weights, mean)
    report["baseline"] = measure(labels, np.full(len(labels), mean), weights, mean)
    if loss == "logistic":
        report["calibration_bins"] = calibration_bins(labels, predictions, weights)
    return report


def _ratio(numerator: Any, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None


def _classification(labels: Array, predictions: Array, weights: Array, mean: float) -> Metrics:
    likelihoods = np.maximum(np.where(labels == 1, predictions, 1 - predictions), 1e-300)
    log_loss = abs(float(np.average(np.log(likelihoods), weights=weights)))
    entropy = -sum(share * math.log(share) for share in (mean, 1 - mean) if share > 0)
    return {
        "log_loss": log_loss,
        "normalised_entropy": _ratio(log_loss, entropy),
        "auc": _area_under_curve(labels, predictions, weights),
        "accuracy": float(np.average((predictions > 0.5) == labels, weights=weights)),
        "calibration": _ratio(np.average(predictions, weights=weights), mean),
    }


def _regression(labels: Array, predictions: Array, weights: Array, mean: float) -> Metrics:
    squared_error = float(np.average((predictions - labels) ** 2, weights=weights))
    unexplained = _ratio(squared_error, np.average((mean - labels) ** 2, weights=weights))
    return {
        "rmse": math.sqrt(squared_error),
        "mae": float(np.average(np.abs(predictions - labels), weights=weights)),
        "r2": None if unexplained is None else 1 - unexplained,
    }


def weights_by_rank(labels: Array, predictions: Array, weights: Array) -> tuple[Array, Array]:
    """The positives' and the negatives' weight at each distinct prediction, lowest first."""
    ranks = np.unique(predictions, return_inverse=True)[1]
    return np.bincount(ranks, weights * labels), np.bincount(ranks, weights * (1 - labels))


def _area_under_curve(labels: Array, predictions: Array, weights: Array) -> float | None:
    """The chance that a positive outranks a negative; a tie counts half."""
    positives, negatives = weights_by_rank(labels, predictions, weights)
    outranked = np.cumsum(negatives) - negatives / 2
    return _ratio(positives @ outranked, positives.sum() * negatives.sum())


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
