"""Each loss as kernels see it: from a row's totals to predictions, a cost and its derivatives."""

import math
from typing import NamedTuple

from streamgrad.features.rows import OFFSET, Rows
from streamgrad.jit import Array, inlined

LOGISTIC, SQUARED, MULTICLASS, POISSON, QUANTILE = range(5)

UNKNOWN_CLASS_CHANCE = 1e-6
_MAX_LOGIT = 30.0
_MAX_LOG_COUNT = 100.0
_QUANTILE_CURVATURE = 0.7  # about the errors' density there, times their size, over the slope's
_ROUNDED_WITHIN = 0.02  # spreads; a batch fit needs the quantile's loss without its corner


class Link(NamedTuple):
    """A quantity's total counts in spreads from the centre, so that it is near 1 in any unit."""

    loss: int
    priors: Array  # what each of a row's totals starts from: one, or one for each class
    centre: float = 0.0
    spread: float = 1.0
    quantile: float = 0.5
    miss: float = 1.0  # the mean size of an error in the total, which a learner may know


@inlined
def prediction_from(link: Link, total: float) -> float:
    """For one of many classes, the total is its log-odds against all others."""
    if link.loss == LOGISTIC or link.loss == MULTICLASS:
        return 1 / (1 + math.exp(-min(max(total, -_MAX_LOGIT), _MAX_LOGIT)))
    if link.loss == POISSON:
        return math.exp(min(max(total, -_MAX_LOG_COUNT), _MAX_LOG_COUNT))
    return link.centre + link.spread * total


@inlined
def cost_of(link: Link, prediction: float, label: float) -> float:
    """As it is reported."""
    if link.loss == LOGISTIC or link.loss == MULTICLASS:
        return 0.0 - math.log(prediction if label else 1 - prediction)
    if link.loss == POISSON:
        return 2 * (label * math.log(max(label, 1e-300) / prediction) - label + prediction)
    if link.loss == QUANTILE:
        return (prediction - label) * ((prediction > label) - link.quantile)
    return (prediction - label) ** 2


@inlined
def offset_of(link: Link, rows: Rows, row: int) -> float:
    return rows.numbers[row, OFFSET] if link.loss == POISSON else 0.0


@inlined
def target_of(link: Link, label: float, output: int) -> float:
    """What one of a row's predictions should have been."""
    return (label == output) * 1.0 if link.loss == MULTICLASS else label


@inlined
def predict_in_place(link: Link, totals: Array, offset: float) -> None:
    """Turn what a family has summed for one row into its predictions."""
    if link.loss != MULTICLASS:
        totals[0] = prediction_from(link, totals[0] + link.priors[0] + offset)
        return
    largest, whole = -math.inf, 0.0
    for output in range(len(link.priors)):
        totals[output] += link.priors[output]
        largest = max(largest, totals[output])
    for output in range(len(link.priors)):
        totals[output] = math.exp(max(totals[output] - largest, -_MAX_LOGIT))
        whole += totals[output]
    for output in range(len(link.priors)):
        totals[output] /= whole


@inlined
def row_cost(link: Link, predictions: Array, label: float) -> float:
    if link.loss != MULTICLASS:
        return cost_of(link, predictions[0], label)
    return -math.log(predictions[int(label)] if label < len(link.priors) else UNKNOWN_CLASS_CHANCE)


@inlined
def curvature_at(link: Link, prediction: float) -> float:
    if link.loss == LOGISTIC or link.loss == MULTICLASS:
        return prediction * (1 - prediction)
    if link.loss == POISSON:
        return prediction / link.spread
    return _QUANTILE_CURVATURE / link.miss if link.loss == QUANTILE else 1.0


@inlined
def online_derivatives(link: Link, prediction: float, target: float) -> tuple[float, float]:
    """The slope in the total, scaled to about 1, and a curvature that is safe to damp a step by."""
    slope, curvature = (prediction - target) / link.spread, curvature_at(link, prediction)
    if link.loss == QUANTILE:
        side = 0.0 if prediction == target else (prediction > target) - link.quantile
        return side / math.sqrt(link.quantile * (1 - link.quantile)), curvature
    if link.loss == SQUARED:
        return slope, curvature
    # The middle term keeps a confident miss from moving the total by more than 5, or 2 for a count.
    return slope, max(curvature, (0.5 if link.loss == POISSON else 0.2) * abs(slope), 0.001)


@inlined
def has_bounded_slope(link: Link) -> bool:
    return link.loss != SQUARED and link.loss != POISSON


@inlined
def exact_derivatives(link: Link, total: float, label: float) -> tuple[float, float, float]:
    """What a batch fit sums for a scaled label, and its slope and curvature in the total."""
    if link.loss == SQUARED:
        return (total - label) ** 2 / 2, total - label, 1.0
    if link.loss == POISSON:
        mean = math.exp(total)
        return label * (math.log(max(label, 1e-300)) - total) - label + mean, mean - label, mean
    is_quantile = link.loss == QUANTILE
    sign = 1.0 if is_quantile else 1 - 2 * label
    miss = (total - label) / _ROUNDED_WITHIN if is_quantile else sign * total
    small = math.exp(-abs(miss))
    chance = (1.0 if miss > 0 else small) / (1 + small)  # of the wrong label
    cost, curvature = max(miss, 0.0) + math.log1p(small), small / (1 + small) ** 2
    if is_quantile:  # far from its corner it is straight, which would promise endless steps
        cost = (cost - link.quantile * miss) * _ROUNDED_WITHIN
        return cost, chance - link.quantile, curvature / _ROUNDED_WITHIN + 0.1
    return cost, sign * chance, curvature
