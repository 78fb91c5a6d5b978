"""Predictions and their costs."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.features.scaling import SPREAD
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned

_MAX_LOGIT = 30.0


class Link(NamedTuple):
    """From a row's weighted sum to a prediction in the data's own units."""

    logistic: bool
    centre: float
    spread: float

    @classmethod
    def of(cls, spec: Spec, scaling: Array) -> Self:
        if spec.loss == "logistic" or scaling[-1, SPREAD] == 0:
            return cls(spec.loss == "logistic", 0.0, 1.0)
        return cls(False, *scaling[-1].tolist())


@inlined
def prediction_from(link: Link, total: float) -> float:
    if link.logistic:
        return 1 / (1 + math.exp(-min(max(total, -_MAX_LOGIT), _MAX_LOGIT)))
    return link.centre + link.spread * total


@inlined
def cost_of(link: Link, prediction: float, label: float) -> float:
    """Log loss, or the squared error."""
    if link.logistic:
        return 0.0 - math.log(prediction if label else 1 - prediction)
    return (prediction - label) ** 2


def score(weights: Array, link: Link, rows: Rows, first: int = 0, step: int = 1) -> Array:
    """Predictions, then costs, of every `step`th row; NaN for the others and for bad rows."""
    scored = np.empty((2, len(rows.status)))
    score_rows(weights, link, rows, first, step, scored)
    return scored


@kernel
def score_rows(
    weights: Array, link: Link, rows: Rows, first: int, step: int, scored: Array
) -> None:
    stride = weights.strides[0] // weights.itemsize
    for row in range(len(rows.status)):
        scored[0, row] = scored[1, row] = math.nan
    for row in range(first, len(rows.status), step):
        if rows.status[row] == OK:
            total = 0.0
            for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
                if step == 1:
                    prefetch(
                        weights, rows.indices[at + unsigned(SPARE_FEATURES)] * unsigned(stride)
                    )
                total += weights[rows.indices[at]] * rows.values[at]
            scored[0, row] = prediction_from(link, total)
            if not math.isnan(rows.labels[row]):
                scored[1, row] = cost_of(link, scored[0, row], rows.labels[row])
