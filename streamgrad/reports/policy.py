"""What a policy would have earned, from the logged choices of another."""

import math
from typing import Any, NamedTuple

import numpy as np

from streamgrad.jit import Array

_DEVIATIONS = 1.96  # for 95%
_FEWEST_EFFECTIVE, _FEWEST_REWARDS = 100, 10
_MOST_UNSEEN = 0.1  # of the decisions, in which the policy's choice had next to no chance


class Logged(NamedTuple):
    """One decision, beside what the policy makes of it."""

    reward: float
    chance: float  # that the logged choice had
    agrees: bool  # whether the policy chooses the same
    expected: float  # by the model, of the policy's choice
    weight: float = 1.0


def estimate_policy(decisions: list[Logged]) -> dict[str, Any]:
    rewards, chances, agrees, expected, weights = np.array(decisions, float).T
    ratios = agrees / chances
    counted = ratios * weights
    effective = float(counted.sum() ** 2 / (counted**2).sum()) if counted.any() else 0.0
    coverage = _mean(ratios, weights)
    report: dict[str, Any] = {
        "decisions": len(decisions),
        "agreeing": int(agrees.sum()),
        "effective": effective,
        "coverage": coverage["value"],
        "logged": _mean(rewards, weights),
        "unsupported": _why_unsupported(effective, int((counted * rewards != 0).sum()), coverage),
    }
    if report["unsupported"]:
        return report | {"self_normalised": None, "doubly_robust": None}
    robust = expected + ratios * (rewards - expected)
    return report | {
        "self_normalised": _mean(rewards, counted),
        "doubly_robust": _mean(robust, weights),
    }


def _mean(values: Array, weights: Array) -> dict[str, float]:
    """With an interval, which is widened where a few rows make most of the variance."""
    mean = float(np.average(values, weights=weights))
    squares = (weights * (values - mean) / weights.sum()) ** 2
    error = math.sqrt(squares.sum())
    freedom = error**4 / (squares**2).sum() if error else math.inf
    reach = error * (_DEVIATIONS + 2.4 / freedom + 3 / freedom**2)  # near Student's t
    return {"value": mean, "low": mean - reach, "high": mean + reach}


def _why_unsupported(effective: float, rewarded: int, coverage: dict[str, float]) -> str | None:
    if coverage["high"] < 1 - _MOST_UNSEEN / 2 and coverage["value"] < 1 - _MOST_UNSEEN:
        return (
            f"in about {1 - coverage['value']:.0%} of the decisions, the model's choice had next "
            "to no chance of being made; explore more"
        )
    if coverage["low"] > 1 + _MOST_UNSEEN:
        return "the model's choices were made more often than the logged probabilities allow"
    if effective < _FEWEST_EFFECTIVE:
        return f"the choices that agree are worth {effective:.0f}, of {_FEWEST_EFFECTIVE} needed"
    if rewarded < _FEWEST_REWARDS:
        return f"only {rewarded} choices that agree earned anything, of {_FEWEST_REWARDS} needed"
    return None
