"""How the latest events' predictions compare with a constant, and with their labels."""

import math

from streamgrad.jit import Array
from streamgrad.model.costs import Sums

RECENT_BLOCKS = 50
_STANDARD_ERRORS = 3


def recent_sums(blocks: Array) -> Sums:
    return Sums.over(blocks[-RECENT_BLOCKS:])


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def calibration_error(sums: Sums, loss: str) -> float | None:
    """How far the mean prediction is from the mean label, beyond what chance explains.

    It is a share of the rarer outcome's rate, or for squared loss of the labels' spread.
    """
    if not sums.weight:
        return None
    label, prediction = sums.label / sums.weight, sums.prediction / sums.weight
    if loss == "logistic":
        scale = max(min(label, 1 - label), min(prediction, 1 - prediction), 0.0)
        spread = math.sqrt(scale * (1 - scale))
    else:
        scale = spread = math.sqrt(sums.baseline_cost(loss) or 0.0)
    chance = _STANDARD_ERRORS * spread / math.sqrt(sums.events)
    return ratio(max(abs(prediction - label) - chance, 0.0), scale)
