"""Choosing from scored options, with a little exploration and its exact probabilities."""

import math
from random import Random

import numpy as np

from streamgrad.jit import Array

_USUAL_STEPS = 50


def choose(values: Array, count: int, explore: float, random: Random) -> list[tuple[int, float]]:
    """Fill `count` places, each with the best option left or, at the rate `explore`, with any.

    Gives each place's option, and the chance of that option given the places before it.

    >>> choose(np.array([0.1, 0.7, 0.4]), 2, 0.0, Random(0))
    [(1, 1.0), (2, 1.0)]
    """
    left = np.argsort(-values, kind="stable").tolist()
    chosen = []
    for _ in range(min(count, len(left))):
        rank = random.randrange(len(left)) if random.random() < explore else 0
        chance = explore / len(left) + (0.0 if rank else 1 - explore)
        chosen.append((left.pop(rank), chance))
    return chosen


def usual_step(low: float, high: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that crosses the range in 50 steps.

    >>> usual_step(10, 50), usual_step(0.99, 4.99)
    (1.0, 0.1)
    """
    least = max((high - low) / _USUAL_STEPS, 1e-9)
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def price_grid(low: float, high: float, step: float) -> list[float]:
    """
    >>> price_grid(0.1, 0.45, 0.1)
    [0.1, 0.2, 0.3, 0.4]
    """
    steps = math.floor((high - low) / step + 1e-9)
    return sorted({min(max(float(f"{low + n * step:.14g}"), low), high) for n in range(steps + 1)})
