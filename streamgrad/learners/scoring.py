"""Scores rows with a predictor of any family.

Scores are a table with a column for each row: its totals or its predictions, and then its cost.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.rows import Rows
from streamgrad.jit import Array, inlined, kernel
from streamgrad.learners.family import Predictor
from streamgrad.learners.losses.link import (
    LOGISTIC,
    MULTICLASS,
    QUANTILE,
    SQUARED,
    Link,
    cost_of,
    offset_of,
    predict_in_place,
    row_cost,
)


def fill_totals(predictor: Predictor, rows: Rows, chosen: range, scored: Array) -> None:
    """What the link turns into predictions. Each family `implements` this for kernels."""
    raise NotImplementedError


def score(predictor: Predictor, link: Link, rows: Rows, first: int = 0, step: int = 1) -> Array:
    """Of every `step`th row; NaN for the others and for bad rows."""
    scored = np.empty((len(link.priors) + 1, len(rows.status)))
    score_rows(predictor, link, rows, first, step, scored)
    return scored


def predictions_in(scored: Array, link: Link) -> Array:
    """A number for each row, or for classes a row of numbers."""
    return scored[:-1].T if link.loss == MULTICLASS else scored[0]


def as_answers(predictions: Array, classes: Sequence[str] | None) -> list[Any]:
    """Numbers; or for classes, a dict of their probabilities for each row."""
    listed: list[Any] = predictions.tolist()
    return listed if classes is None else [dict(zip(classes, row, strict=True)) for row in listed]


def predict(predictor: Predictor, link: Link, rows: Rows) -> Array:
    return predictions_in(score(predictor, link, rows), link)


@kernel
def score_rows(
    predictor: Predictor, link: Link, rows: Rows, first: int, step: int, scored: Array
) -> None:
    for output in range(len(scored)):
        for row in range(len(rows.status)):
            scored[output, row] = math.nan
    fill_totals(predictor, rows, range(first, len(rows.status), step), scored)
    _settle(link, rows, range(first, len(rows.status), step), scored)


@kernel
def settle(link: Link, rows: Rows, scored: Array) -> None:
    """Turn totals into predictions and costs."""
    _settle(link, rows, range(len(rows.status)), scored)


@inlined
def _settle(link: Link, rows: Rows, chosen: range, scored: Array) -> None:
    for row in chosen:
        own = scored[:, row]
        if rows.status[row] != OK:
            for output in range(len(own)):
                own[output] = math.nan
            continue
        predict_in_place(link, own, offset_of(link, rows, row))
        label = rows.labels[row]
        own[len(own) - 1] = math.nan if math.isnan(label) else row_cost(link, own, label)


@kernel
def take_logged(link: Link, logged: Array, labels: Array, scored: Array) -> None:
    """Put the predictions that a server made, and their costs, in `scored` where they are sound."""
    low = -1e100 if link.loss == SQUARED or link.loss == QUANTILE else 0.0
    for row in range(len(logged) if link.loss != MULTICLASS else 0):
        if low < logged[row] < (1.0 if link.loss == LOGISTIC else 1e100):
            scored[0, row], scored[1, row] = logged[row], cost_of(link, logged[row], labels[row])
