"""How the latest events' predictions compare with a constant, and with their labels."""

import math

from streamgrad.jit import Array
from streamgrad.learners.losses.base import Loss
from streamgrad.model.costs import Sums

RECENT_BLOCKS = 50
_STANDARD_ERRORS = 3


def recent_sums(blocks: Array) -> Sums:
    return Sums.over(blocks[-RECENT_BLOCKS:])


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def calibration_error(sums: Sums, loss: Loss) -> float | None:
    """How far the mean prediction is from the mean label, beyond what chance explains.

    It is a share of the rarer outcome's rate, or for squared loss of the labels' spread.
    """
    if not (sums.weight and loss.predicts_the_mean):
        return None
    (label, variance), prediction = sums.label_moments(), sums.prediction / sums.weight
    scale, spread = loss.bias_scales(prediction, label, variance)
    chance = _STANDARD_ERRORS * spread / math.sqrt(sums.events)
    return ratio(max(abs(prediction - label) - chance, 0.0), scale)
