"""The squared loss, for a quantity."""

import math

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, share_of
from streamgrad.learners.losses.link import SQUARED, Link


class Squared(Loss):
    name, code, title = "squared", SQUARED, "mean squared error"
    predicts, is_quadratic = "a quantity", True

    def constant_cost(self, prediction: float, mean: float, variance: float) -> float:
        return variance + (mean - prediction) ** 2

    def measures(self, labels: Array, predictions: Array, weights: Array, mean: float) -> Measures:
        squared_error = float(np.average((predictions - labels) ** 2, weights=weights))
        unexplained = share_of(squared_error, np.average((mean - labels) ** 2, weights=weights))
        return {
            "rmse": math.sqrt(squared_error),
            "mae": float(np.average(np.abs(predictions - labels), weights=weights)),
            "r2": None if unexplained is None else 1 - unexplained,
        }

    def bias_scales(self, prediction: float, mean: float, variance: float) -> tuple[float, float]:
        return math.sqrt(variance), math.sqrt(variance)

    def reported_cost(self, batch_cost: float, link: Link) -> float:
        return 2 * batch_cost * link.spread**2

    def dispersion(self, batch_cost: float) -> float:
        return 2 * batch_cost
