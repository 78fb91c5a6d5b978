"""Each loss as kernels see it: from a row's total to a prediction, a cost and its derivatives."""

import math
from typing import NamedTuple

from streamgrad.jit import inlined

LOGISTIC, SQUARED = range(2)

_MAX_LOGIT = 30.0


class Link(NamedTuple):
    """A total counts in spreads from the centre, so that it is near 1 whatever the label's unit."""

    loss: int
    centre: float = 0.0
    spread: float = 1.0


@inlined
def prediction_from(link: Link, total: float) -> float:
    if link.loss == LOGISTIC:
        return 1 / (1 + math.exp(-min(max(total, -_MAX_LOGIT), _MAX_LOGIT)))
    return link.centre + link.spread * total


@inlined
def cost_of(link: Link, prediction: float, label: float) -> float:
    """As it is reported."""
    if link.loss == LOGISTIC:
        return 0.0 - math.log(prediction if label else 1 - prediction)
    return (prediction - label) ** 2


@inlined
def curvature_at(link: Link, prediction: float) -> float:
    return prediction * (1 - prediction) if link.loss == LOGISTIC else 1.0


@inlined
def online_derivatives(link: Link, prediction: float, label: float) -> tuple[float, float]:
    """The slope in the total, and a curvature that is safe to damp one step by."""
    slope = (prediction - label) / link.spread
    if link.loss == LOGISTIC:
        # The middle term keeps a confident miss from moving the logit by more than 5.
        return slope, max(curvature_at(link, prediction), 0.2 * abs(slope), 0.001)
    return slope, 1.0


@inlined
def has_bounded_slope(link: Link) -> bool:
    return link.loss == LOGISTIC


@inlined
def exact_derivatives(loss: int, total: float, label: float) -> tuple[float, float, float]:
    """What a batch fit sums for a scaled label, and its slope and curvature in the total."""
    if loss == SQUARED:
        return (total - label) ** 2 / 2, total - label, 1.0
    sign = 1 - 2 * label
    miss = sign * total
    small = math.exp(-abs(miss))
    chance = (1.0 if miss > 0 else small) / (1 + small)  # of the wrong label
    return max(miss, 0.0) + math.log1p(small), sign * chance, small / (1 + small) ** 2
