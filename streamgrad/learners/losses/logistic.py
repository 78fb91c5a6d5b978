"""The logistic loss, for a label of two classes."""

import math

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, Outcomes, share_of
from streamgrad.learners.losses.link import LOGISTIC, Link


class Logistic(Loss):
    name, code, title = "logistic", LOGISTIC, "log loss"
    predicts, total_unit = "a probability", "log-odds"

    def constant_cost(self, prediction: float, mean: float, variance: float) -> float:
        sides = (mean, prediction), (1 - mean, 1 - prediction)
        return abs(sum(share * math.log(max(said, 1e-9)) for share, said in sides if share > 0))

    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        labels, predictions, *_ = outcomes
        return np.abs(
            np.log(np.maximum(np.where(labels == 1, predictions, 1 - predictions), 1e-300))
        )

    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        labels, predictions, weights, _ = outcomes
        log_loss, mean = outcomes.mean(self.costs(outcomes, link)), outcomes.mean(labels)
        return {
            "log_loss": log_loss,
            "normalised_entropy": share_of(log_loss, self.constant_cost(mean, mean, 0.0)),
            "auc": _area_under_curve(labels, predictions, weights),
            "accuracy": outcomes.mean((predictions > 0.5) == labels),
            "calibration": share_of(outcomes.mean(predictions), mean),
        }

    def first_total(self, outcomes: Outcomes, link: Link) -> float:
        mean, events = outcomes.mean(outcomes.labels), len(outcomes.labels)
        return math.log((mean * events + 1) / ((1 - mean) * events + 1))


def weights_by_rank(labels: Array, predictions: Array, weights: Array) -> tuple[Array, Array]:
    """The positives' and the negatives' weight at each distinct prediction, lowest first."""
    ranks = np.unique(predictions, return_inverse=True)[1]
    return np.bincount(ranks, weights * labels), np.bincount(ranks, weights * (1 - labels))


def _area_under_curve(labels: Array, predictions: Array, weights: Array) -> float | None:
    """The chance that a positive outranks a negative; a tie counts half."""
    positives, negatives = weights_by_rank(labels, predictions, weights)
    outranked = np.cumsum(negatives) - negatives / 2
    return share_of(positives @ outranked, positives.sum() * negatives.sum())
