"""The pinball loss, for a quantity that a given share of labels should stay under."""

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss, Measures, Outcomes
from streamgrad.learners.losses.link import QUANTILE, Link


class Quantile(Loss):
    name, code, title = "quantile", QUANTILE, "pinball loss"
    predicts, predicts_the_mean = "a quantile", False

    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        errors = outcomes.predictions - outcomes.labels
        return errors * ((errors > 0) - link.quantile)  # type: ignore[no-any-return]

    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        return {
            "pinball_loss": outcomes.mean(self.costs(outcomes, link)),
            "coverage": outcomes.mean(outcomes.labels <= outcomes.predictions),
        }

    def constant(self, outcomes: Outcomes, link: Link) -> Outcomes:
        labels, weights = outcomes.labels, outcomes.weights
        best = np.quantile(labels, link.quantile, weights=weights, method="inverted_cdf")
        return outcomes._replace(predictions=np.full(len(labels), best))

    def first_total(self, outcomes: Outcomes, link: Link) -> float:
        return float(self.constant(outcomes, link).predictions[0] - link.centre) / link.spread

    def reported_cost(self, batch_cost: float, link: Link) -> float:
        return batch_cost * link.spread

    def dispersion(self, batch_cost: float) -> float:
        return batch_cost
