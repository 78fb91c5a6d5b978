"""Scores rows with a predictor of any family."""

import math

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.rows import Rows
from streamgrad.jit import Array, kernel
from streamgrad.learners.family import Predictor
from streamgrad.learners.losses.link import Link, cost_of, has_bounded_slope, prediction_from


def row_total(predictor: Predictor, rows: Rows, row: int) -> float:
    """What the link turns into a prediction. Each family `implements` this for kernels."""
    raise NotImplementedError


def score(predictor: Predictor, link: Link, rows: Rows, first: int = 0, step: int = 1) -> Array:
    """Predictions, then costs, of every `step`th row; NaN for the others and for bad rows."""
    scored = np.empty((2, len(rows.status)))
    score_rows(predictor, link, rows, first, step, scored)
    return scored


@kernel
def score_rows(
    predictor: Predictor, link: Link, rows: Rows, first: int, step: int, scored: Array
) -> None:
    for row in range(len(rows.status)):
        scored[0, row] = scored[1, row] = math.nan
    for row in range(first, len(rows.status), step):
        if rows.status[row] == OK:
            scored[0, row] = prediction_from(link, row_total(predictor, rows, row))
            if not math.isnan(rows.labels[row]):
                scored[1, row] = cost_of(link, scored[0, row], rows.labels[row])


@kernel
def take_logged(link: Link, logged: Array, labels: Array, scored: Array) -> None:
    """Put the predictions that a server made, and their costs, in `scored` where they are sound."""
    for row in range(len(logged)):
        if (0 < logged[row] < 1 or not has_bounded_slope(link)) and abs(logged[row]) < 1e100:
            scored[0, row], scored[1, row] = logged[row], cost_of(link, logged[row], labels[row])
