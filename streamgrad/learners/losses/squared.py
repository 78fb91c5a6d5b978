"""The squared loss, for a quantity."""

import math

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, Outcomes, share_of
from streamgrad.learners.losses.link import SQUARED, Link


class Squared(Loss):
    name, code, title = "squared", SQUARED, "mean squared error"
    predicts, is_quadratic = "a quantity", True

    def constant_cost(self, prediction: float, mean: float, variance: float) -> float:
        return variance + (mean - prediction) ** 2

    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        return (outcomes.predictions - outcomes.labels) ** 2  # type: ignore[no-any-return]

    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        squared_error = outcomes.mean(self.costs(outcomes, link))
        variance = outcomes.mean(self.costs(self.constant(outcomes, link), link))
        unexplained = share_of(squared_error, variance)
        return {
            "rmse": math.sqrt(squared_error),
            "mae": outcomes.mean(np.abs(outcomes.predictions - outcomes.labels)),
            "r2": None if unexplained is None else 1 - unexplained,
        }

    def reported_cost(self, batch_cost: float, link: Link) -> float:
        return 2 * batch_cost * link.spread**2

    def dispersion(self, batch_cost: float) -> float:
        return 2 * batch_cost
