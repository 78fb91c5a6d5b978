"""Notices that a number has left the scaling that it was given, as when its unit changes."""

import numpy as np

from streamgrad.features.scaling import CENTRE, SPREAD, fit_column
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

WINDOW_EVENTS = 4096
_SAMPLE_EVERY = 8
_FAR = 8.0  # spreads between two centres, or times between two spreads


class Rescaling:
    """A `numeric` field is scaled anew once two windows agree with each other, and not with it."""

    def __init__(self, spec: Spec) -> None:
        self._first = len(spec.features.linear)  # whose weights mean something in their units
        self._stop = len(spec.numbers)
        self._sample = np.full(
            (WINDOW_EVENTS // _SAMPLE_EVERY, len(spec.numbers) - self._first), np.nan
        )
        self._seen = 0
        self._strays: dict[int, tuple[float, float]] = {}  # of the last window
        self.proposal: Array | None = None  # a scaling, with zeros where nothing changes

    @property
    def room(self) -> int:
        return WINDOW_EVENTS - self._seen

    def observe(self, numbers: Array, scaling: Array) -> None:
        """Of at most `room` events."""
        skipped = -self._seen % _SAMPLE_EVERY
        taken = numbers[skipped::_SAMPLE_EVERY, self._first : self._stop]
        self._sample[(self._seen + skipped) // _SAMPLE_EVERY :][: len(taken)] = taken
        self._seen = (self._seen + len(numbers)) % WINDOW_EVENTS
        if not self._seen:
            self._close_window(scaling)

    def _close_window(self, scaling: Array) -> None:
        centres, spreads = scaling[self._first : self._stop].T
        lows, highs = np.fmin.reduce(self._sample), np.fmax.reduce(self._sample)
        with np.errstate(over="ignore"):
            is_far = (abs(self._sample - centres) > _FAR * spreads).mean(axis=0) > 0.1
            is_narrow = (lows < highs) & (highs - lows < spreads)
        earlier, self._strays = self._strays, {}
        for column in np.flatnonzero((spreads > 0) & (is_far | is_narrow)).tolist():
            fit = fit_column(self._sample[:, column])
            if fit[SPREAD] and not _agree(fit, (centres[column], spreads[column]), _FAR):
                self._strays[column] = fit
        for column, fit in self._strays.items():
            if column in earlier and _agree(fit, earlier[column], 2.0):
                self.proposal = np.zeros_like(scaling) if self.proposal is None else self.proposal
                self.proposal[self._first + column] = fit


def _agree(new: tuple[float, float], old: tuple[float, float], factor: float) -> bool:
    is_near = abs(new[CENTRE] - old[CENTRE]) < factor * old[SPREAD]
    return is_near and old[SPREAD] / factor < new[SPREAD] < old[SPREAD] * factor
