"""Chooses from scored options, exploring where the model is unsure, with exact probabilities.

An option's chance falls with its gap to the best one, measured in its own doubt. How fast it falls
is set so that exploring costs what choosing evenly at the rate `explore` would.
"""

import math

import numpy as np

from streamgrad.events.text import mix
from streamgrad.jit import Array, inlined, kernel, shift_right

_LEAST_DOUBT = 0.01  # as a variance of the log-odds, since users change
_HALVINGS = 24


def choose(
    values: Array, doubts: Array, count: int, explore: float, seed: int
) -> list[tuple[int, float]]:
    """Fill `count` places. Gives each one's option, and its chance given the places before it.

    >>> choose(np.array([0.1, 0.7, 0.4]), np.zeros(3), 2, 0.0, 0)
    [(1, 1.0), (2, 1.0)]
    """
    count = min(count, len(values))
    if not (explore and count):
        return [(index, 1.0) for index in np.argsort(-values, kind="stable")[:count].tolist()]
    chosen, work = np.empty(count, np.int64), np.empty((3, len(values)))
    _choose(values, doubts, float(explore), seed, work, chosen)
    return list(zip(chosen.tolist(), work[2, :count].tolist(), strict=True))


@inlined
def _weight(gap: float, sureness: float, sharpness: float) -> float:
    squared = 1 + (sharpness * sureness * gap) ** 2
    return 1 / (squared * math.sqrt(squared))


@inlined
def _sharpness(values: Array, sureness: Array, explore: float) -> float:
    best, total = -math.inf, 0.0
    for value in values:
        best, total = max(best, value), total + value
    even_gap = best - total / len(values)
    if explore >= 1 or not even_gap > 0:
        return 0.0
    low, high = -20.0, 20.0
    for _ in range(_HALVINGS):
        sharpness, weights, gaps = math.exp((low + high) / 2) / even_gap, 0.0, 0.0
        for at in range(len(values)):
            weight = _weight(best - values[at], sureness[at], sharpness)
            weights, gaps = weights + weight, gaps + weight * (best - values[at])
        is_too_dear = gaps > explore * even_gap * weights
        low, high = ((low + high) / 2, high) if is_too_dear else (low, (low + high) / 2)
    return math.exp(high) / even_gap


@kernel
def _choose(
    values: Array, doubts: Array, explore: float, seed: int, work: Array, chosen: Array
) -> None:
    sureness, weights, chances = work[0], work[1], work[2]
    shared = math.inf
    for doubt in doubts:
        shared = min(shared, doubt)
    for at in range(len(values)):
        sureness[at] = 1 / math.sqrt(min(doubts[at] - shared, 1.0) + _LEAST_DOUBT)
    sharpness = _sharpness(values, sureness, explore)
    for place in range(len(chosen)):
        best, total = -math.inf, 0.0
        for at in range(len(values)):
            best = max(best, values[at]) if sureness[at] else best
        for at in range(len(values)):
            weights[at] = (
                _weight(best - values[at], sureness[at], sharpness) if sureness[at] else 0.0
            )
            total += weights[at]
        left = total * shift_right(mix(mix(seed) + place + 1), 11) / 2.0**53
        for at in range(len(values)):
            if weights[at] and left >= 0:
                chosen[place], left = at, left - weights[at]
        chances[place], sureness[chosen[place]] = weights[chosen[place]] / total, 0.0
