"""The linear family's tuning: a few totals, then some values for each group of weights."""

import numpy as np

from streamgrad.jit import Array

ERROR_LIMIT, MEAN_WEIGHT, LARGEST_ERROR, MEAN_MISS = range(1, 5)  # after the age
CALIBRATION = slice(5, 14)
TOTALS = 14

# Of a group. POWER is the mean square of AGREEMENT. LEVEL is its mean part of a row's total, and
# PRESENCE the mean sum of its features' values.
LOG_RATE, POWER, AGREEMENT, LEVEL, PRESENCE = range(5)


def first_tuning(groups: int) -> Array:
    tuning = np.zeros(TOTALS + 5 * groups)
    tuning[ERROR_LIMIT], tuning[MEAN_WEIGHT], tuning[MEAN_MISS] = 3.0, 1.0, 1.0
    return tuning


def by_group(tuning: Array) -> Array:
    return tuning[TOTALS:].reshape(5, -1)
