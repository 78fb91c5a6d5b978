"""The logistic loss, for a label of two classes."""

import math

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, share_of
from streamgrad.learners.losses.link import LOGISTIC


class Logistic(Loss):
    name, code, title = "logistic", LOGISTIC, "log loss"
    predicts, total_unit = "a probability", "log-odds"

    def constant_cost(self, prediction: float, mean: float, variance: float) -> float:
        sides = (mean, prediction), (1 - mean, 1 - prediction)
        return abs(sum(share * math.log(max(said, 1e-9)) for share, said in sides if share > 0))

    def measures(self, labels: Array, predictions: Array, weights: Array, mean: float) -> Measures:
        likelihoods = np.maximum(np.where(labels == 1, predictions, 1 - predictions), 1e-300)
        log_loss = abs(float(np.average(np.log(likelihoods), weights=weights)))
        return {
            "log_loss": log_loss,
            "normalised_entropy": share_of(log_loss, self.constant_cost(mean, mean, 0.0)),
            "auc": _area_under_curve(labels, predictions, weights),
            "accuracy": float(np.average((predictions > 0.5) == labels, weights=weights)),
            "calibration": share_of(np.average(predictions, weights=weights), mean),
        }

    def first_total(self, sum_of_labels: float, events: float) -> float:
        return math.log((sum_of_labels + 1) / (events - sum_of_labels + 1))

    def bias_scales(self, prediction: float, mean: float, variance: float) -> tuple[float, float]:
        rarer = max(min(mean, 1 - mean), min(prediction, 1 - prediction), 0.0)
        return rarer, math.sqrt(rarer * (1 - rarer))


def weights_by_rank(labels: Array, predictions: Array, weights: Array) -> tuple[Array, Array]:
    """The positives' and the negatives' weight at each distinct prediction, lowest first."""
    ranks = np.unique(predictions, return_inverse=True)[1]
    return np.bincount(ranks, weights * labels), np.bincount(ranks, weights * (1 - labels))


def _area_under_curve(labels: Array, predictions: Array, weights: Array) -> float | None:
    """The chance that a positive outranks a negative; a tie counts half."""
    positives, negatives = weights_by_rank(labels, predictions, weights)
    outranked = np.cumsum(negatives) - negatives / 2
    return share_of(positives @ outranked, positives.sum() * negatives.sum())
