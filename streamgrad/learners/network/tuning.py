"""The network family's tuning: the linear model's, and then the values named here."""

from collections.abc import Sequence

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.family import AGE, blend_tunings
from streamgrad.learners.linear.calibration import QUANTILE_MEMORY
from streamgrad.learners.network.pairs import MAX_PAIRS
from streamgrad.learners.network.predictor import Mix

STEPS, SHARE, LIFT = 0, 1, 2  # a quantile's total is lifted, until it covers what it should
# Sums over recent events. Two fit the share. The others tell how much of the labels is noise.
CURVATURE, PULL, SUMMED_WEIGHT, SUMMED_LABEL, LABEL_SQUARED, ERROR_SQUARED = range(3, 9)
SUMS = slice(CURVATURE, ERROR_SQUARED + 1)
WANTED_LIFT = 9
SEARCHED_AT, SHIFTED_AT = 10, 11  # the age at the last search for pairs, and at the last shift
_PAIRS = 12  # for each: two groups, and its strength
SIZE = _PAIRS + 3 * MAX_PAIRS

_MEMORY_EVENTS = 50_000


def split_tuning(tuning: Array) -> tuple[Array, Array]:
    return tuning[:-SIZE], tuning[-SIZE:]


def pairs_in(own: Array) -> Array:
    listed = own[_PAIRS:].reshape(-1, 3)
    return listed[: np.count_nonzero(listed[:, 0])]


def add_pair(own: Array, pair: Sequence[float]) -> bool:
    """Unless it is there, or there is no room."""
    known = pairs_in(own)
    if is_new := len(known) < MAX_PAIRS and not (known[:, :2] == pair[:2]).all(axis=1).any():
        own[_PAIRS:].reshape(-1, 3)[len(known)] = pair
    return is_new


def memory_events(age: float) -> float:
    return min(max(age / 2, 2000), _MEMORY_EVENTS)


def merge_own(now: Array, start: Array, end: Array) -> Array:
    """Of whole tunings, give the network's part."""
    merged, began, ended = split_tuning(now)[1].copy(), split_tuning(start)[1], split_tuning(end)[1]
    merged[SUMS] = split_tuning(blend_tunings(now, start, end, memory_events(now[AGE])))[1][SUMS]
    merged[WANTED_LIFT] = split_tuning(blend_tunings(now, start, end, QUANTILE_MEMORY))[1][
        WANTED_LIFT
    ]
    if ended[STEPS] > began[STEPS]:
        merged[STEPS] += ended[STEPS] - began[STEPS]
        merged[SHARE], merged[LIFT] = fitted_share(merged), merged[WANTED_LIFT]
    merged[SEARCHED_AT:_PAIRS] = np.maximum(merged, ended)[SEARCHED_AT:_PAIRS]
    for pair in pairs_in(ended)[len(pairs_in(began)) :]:
        add_pair(merged, pair)
    return merged


def fitted_share(own: Array) -> float:
    """The one that would have served best, drawn towards none while that is unsure."""
    return float(min(max(own[PULL] / (max(own[CURVATURE], 0.0) + 2.0), 0.0), 1.0))


def mix_of(own: Array) -> Mix:
    return Mix(float(own[SHARE]), float(own[LIFT]))
