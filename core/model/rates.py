"""Learning rates that tune themselves, one for each group of weights.

Each weight keeps a trace: how it would differ had its rate been higher. Where traces and new
gradients agree, a higher rate would have cost less, so the group's rate rises.

The *tuning* is this state as one float64 vector: a few totals, then three values a group.
"""

import math

import numpy as np

from streamgrad.compiled import Array, inlined, subroutine
from streamgrad.config import Learning
from streamgrad.features.layout import Layout
from streamgrad.features.spec import Spec
from streamgrad.model.merge import blend, merge_parts

AGE, REACH, MEAN_WEIGHT = range(3)  # events learned, the usual largest error, the usual weight
TOTALS = 3
LOG_RATE, POWER, AGREEMENT = range(3)  # of a group; POWER is the mean square of AGREEMENT
RETUNE_EVERY = 32

_BASE_RATES = {"logistic": 0.1, "squared": 0.07}
_META_STEP = 0.025
# Without this pull, an old model's rates sit at the floor and follow a shift slowly.
_RESTING_LOG_RATE, _PULL_TO_REST = -1.0, 0.0015
_FLOOR, _HIGHEST = -3.0, 5.0
_MEMORY_EVENTS = 1000  # about how long a worker takes to settle a rate

GROUP = np.dtype([("base", "f8"), ("ceiling", "f8"), ("emphasis", "f8")])
# By kind: the most that the log rate may rise, and a factor on the features' size while learning.
_CATEGORY = (1.5, 1.0)
_KINDS = {
    "linear": (_HIGHEST, 1.0),
    "numeric": (_HIGHEST, 1.0),
    "knots": (_HIGHEST, 0.7),
    "overlap": (_HIGHEST, 3.0),
    "text": (2.0, 2.0),
}
_INTERCEPTS = {"logistic": (0.0, 4.0), "squared": (3.0, 1.0)}


def group_table(spec: Spec, learning: Learning) -> Array:
    kinds = [_KINDS.get(kind, _CATEGORY) for kind, _ in Layout(spec).group_names]
    kinds[0] = _INTERCEPTS[spec.loss]
    base = learning.rate or _BASE_RATES[spec.loss]
    return np.array([(base, ceiling, size**2) for ceiling, size in kinds], GROUP)


def first_tuning(spec: Spec) -> Array:
    tuning = np.zeros(TOTALS + 3 * len(Layout(spec).group_names))
    tuning[REACH], tuning[MEAN_WEIGHT] = 3.0, 1.0
    return tuning


def by_group(tuning: Array) -> Array:
    return tuning[TOTALS:].reshape(3, -1)


@subroutine
def retune(groups: Array, state: Array, age: float) -> None:
    keep = min(0.98, 1 - RETUNE_EVERY / age)
    pooled = 0.0
    for group in range(len(groups)):
        square = state[AGREEMENT, group] ** 2 + 1e-20
        state[POWER, group] = keep * state[POWER, group] + (1 - keep) * square
        pooled += state[POWER, group]
    pooled /= len(groups)
    step = _META_STEP * math.sqrt(1 + 10_000 / (age + 100))
    for group in range(len(groups)):
        move = step * state[AGREEMENT, group] / math.sqrt(state[POWER, group] + pooled)
        log_rate = state[LOG_RATE, group]
        log_rate += _PULL_TO_REST * (_RESTING_LOG_RATE - log_rate) + move
        state[LOG_RATE, group] = min(max(log_rate, _FLOOR), groups[group]["ceiling"])
        state[AGREEMENT, group] = 0


@inlined
def rate_of(groups: Array, state: Array, group: int) -> float:
    base = groups[group]["base"] * groups[group]["emphasis"]
    return base * math.exp(state[LOG_RATE, group])  # type: ignore[no-any-return]


def merge_tuning(current: bytes, before: bytes, after: bytes) -> bytes:
    """The model's tuning once it takes in a worker's move from `before` to `after`."""
    if current == before:
        return after
    now, start, end = (np.frombuffer(tuning) for tuning in (current, before, after))
    ours, theirs = end[AGE] - start[AGE], now[AGE] - start[AGE]
    if ours <= 0:
        return current
    merged = now + (end - now) * ours / (ours + max(theirs, 0))
    merged[AGE] = now[AGE] + ours
    rates = [by_group(tuning)[LOG_RATE] for tuning in (start, end, now)]
    # Uncompiled, since one call does not repay loading a kernel.
    parts = merge_parts.py_func(ours / _MEMORY_EVENTS, theirs / _MEMORY_EVENTS)  # type: ignore[attr-defined]
    blended = blend.py_func(*rates, parts)  # type: ignore[attr-defined]
    by_group(merged)[LOG_RATE] = np.clip(blended, _FLOOR, _HIGHEST)
    by_group(merged)[AGREEMENT] = by_group(end)[AGREEMENT]
    return bytes(merged)
