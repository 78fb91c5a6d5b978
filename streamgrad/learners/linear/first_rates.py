"""Chooses the rates that a new model starts with, by trying them on its first events."""

from collections.abc import Callable

import numpy as np

from streamgrad.jit import Array

FEWEST_TO_CHOOSE_RATES = 8
_STEP = 1.5  # in log rate
_LEAST_GAIN = 0.002  # of the cost; less may well be noise


def choose_first_rates(groups: Array, cost_from: Callable[[Array], float]) -> Array:
    """Move each kind of feature's log rate, up or else down, for as long as the cost falls."""
    best = np.zeros(len(groups))
    least = cost_from(best)
    for kind in np.unique(groups["kind"][groups["is_tried"] > 0]):
        began = best
        for step in (_STEP, -_STEP):
            while True:
                moved = np.clip(best + step, groups["floor"], groups["ceiling"])
                tried = np.where(groups["kind"] == kind, moved, best)
                if (tried == best).all() or (cost := cost_from(tried)) >= least * (1 - _LEAST_GAIN):
                    break
                best, least = tried, cost
            if best is not began:
                break
    return best
