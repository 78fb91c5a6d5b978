"""Notices that the data has shifted, so that earlier events would mislead a rehearsal."""

import math
from collections import deque

import numpy as np

WINDOW_EVENTS = 1000
_USUAL_WINDOWS, _FEWEST_WINDOWS = 30, 6
_ONSET_WINDOWS = 2  # the latest, in which a shift may have begun
_DEVIATIONS = 5.0
_LEAST_JUMP = math.log(1.25)


class Shifts:
    """A shift is a window whose cost is far above that of the usual ones."""

    def __init__(self) -> None:
        self._cost = self._events = 0.0
        self._levels: deque[float] = deque(maxlen=_USUAL_WINDOWS)

    def add(self, cost: float, events: int) -> None:
        self._cost, self._events = self._cost + cost, self._events + events

    def has_shifted(self) -> bool:
        if self._events < WINDOW_EVENTS:
            return False
        level, earlier = math.log(max(self._cost / self._events, 1e-300)), np.array(self._levels)
        earlier = earlier[:-_ONSET_WINDOWS]
        self._cost = self._events = 0.0
        self._levels.append(level)
        if len(earlier) < _FEWEST_WINDOWS:
            return False
        if level - earlier.mean() < max(_DEVIATIONS * earlier.std(), _LEAST_JUMP):
            return False
        self._levels.clear()
        return True
