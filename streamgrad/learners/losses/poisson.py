"""The Poisson loss, for a count."""

import math

import numpy as np

from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, Outcomes, share_of
from streamgrad.learners.losses.link import POISSON, Link


class Poisson(Loss):
    name, code, title = "poisson", POISSON, "Poisson deviance"
    predicts, total_unit = "a count", "log-rate"

    def link(self, scaling: Array, spec: Spec) -> Link:
        rate, spread = scaling[-1].tolist()
        return Link(self.code, np.log([rate or 1.0]), 0.0, spread or 1.0)

    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        counts, means = outcomes.labels, np.maximum(outcomes.predictions, 1e-300)
        return 2 * (  # type: ignore[no-any-return]
            counts * np.log(np.maximum(counts, 1e-300) / means) - counts + outcomes.predictions
        )

    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        errors, mean = outcomes.predictions - outcomes.labels, outcomes.mean(outcomes.labels)
        return {
            "poisson_deviance": outcomes.mean(self.costs(outcomes, link)),
            "rmse": math.sqrt(outcomes.mean(errors**2)),
            "mae": outcomes.mean(np.abs(errors)),
            "calibration": share_of(outcomes.mean(outcomes.predictions), mean),
        }

    def rare_share(self, mean: float) -> float:
        return min(mean, 1.0)

    def bias_scales(self, prediction: float, mean: float, variance: float) -> tuple[float, float]:
        return max(mean, prediction), math.sqrt(max(variance, prediction))

    def reported_cost(self, batch_cost: float, link: Link) -> float:
        return 2 * batch_cost

    def dispersion(self, batch_cost: float) -> float:
        return max(2 * batch_cost, 1.0)
