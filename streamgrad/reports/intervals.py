"""An interval for the mean difference of two costs that holds however often one looks.

It is the normal-mixture confidence sequence of Robbins, with the variance estimated. Neighbouring
events may be alike, so the variance is also taken over blocks of them, and the larger one counts.
"""

import math

import numpy as np

from streamgrad.jit import Array

_BLOCK_EVENTS = 500
_FEWEST_BLOCKS = 6
_PRIOR_EVENTS = 3000  # the interval is at its best at about ten times this


class PairedCosts:
    def __init__(self, error_rate: float) -> None:
        self.events, self._error_rate = 0, error_rate
        self._weight = self._base = self._gap = self._squares = 0.0
        self._block_products = np.zeros((2, 2))  # of the blocks' (gap, weight)
        self._open = np.zeros((2, 0))

    def add(self, base: Array, other: Array, weights: Array) -> None:
        gaps = weights * (other - base)
        self.events += len(gaps)
        self._weight += float(weights.sum())
        self._base += float(weights @ base)
        self._gap += float(gaps.sum())
        self._squares += float(gaps @ gaps)
        held = np.hstack([self._open, [gaps, weights]])
        whole = held.shape[1] // _BLOCK_EVENTS
        blocks = held[:, : whole * _BLOCK_EVENTS].reshape(2, whole, _BLOCK_EVENTS).sum(axis=2)
        self._block_products += blocks @ blocks.T
        self._open = held[:, whole * _BLOCK_EVENTS :]

    def means(self) -> tuple[float, float] | None:
        """The first cost, and the other less that."""
        return (self._base / self._weight, self._gap / self._weight) if self._weight else None

    def radius(self) -> float | None:
        """Of the interval around the difference."""
        if (blocks := self.events // _BLOCK_EVENTS) < _FEWEST_BLOCKS or not self._weight:
            return None
        centring = np.array([1, -self._gap / self._weight])
        by_blocks = float(centring @ self._block_products @ centring) * blocks / (blocks - 3)
        variance, age = max(self._squares, by_blocks), self.events / _PRIOR_EVENTS
        reach = (1 + 1 / age) * math.log((1 + age) / self._error_rate**2)
        return math.sqrt(variance * reach) / self._weight
