"""How far the weights are to be trusted by the time that they answer.

Weights follow the latest events, and part of what they have learned is out of date a delay later.
So a prediction's total is `trust * total + bias`, with both fitted to how the totals of a delay ago
have fared. Where nothing drifts, they stay near 1 and 0.
"""

from streamgrad.jit import Array, inlined, subroutine

DOUBT, BIAS = range(2)  # the doubt is 1 - trust, so that zeros change nothing
# Sums over events of the curvature h, the old total z, and the total that would have been best.
_H_ZZ, _H_Z, _H, _H_Z_BEST, _H_BEST = range(2, 7)
SUMS = slice(_H_ZZ, _H_BEST + 1)
_LATEST_SQUARED_SLOPE, _LATEST_H = 7, 8  # means, which are alike while errors are as foreseen

_PRIOR_CURVATURE = 100.0
_MEMORY_EVENTS, _LATEST_EVENTS = 200_000, 100
QUANTILE_MEMORY = 1000  # events; its coverage is a promise, so it follows the level fast
_SHOCK = 5.0


@inlined
def calibrated(fit: Array, total: float) -> float:
    return (1 - fit[DOUBT]) * total + fit[BIAS]  # type: ignore[no-any-return]


@inlined
def observe(
    fit: Array, old_total: float, served_total: float, slope: float, curvature: float
) -> None:
    """The cost's slope and curvature are those at the total that was served."""
    # Errors just after a shock would outweigh all others for as long as they are remembered.
    weight = min((_SHOCK * fit[_LATEST_H] + 1e-9) / (fit[_LATEST_SQUARED_SLOPE] + 1e-9), 1.0) ** 2
    fit[_LATEST_SQUARED_SLOPE] += (slope * slope - fit[_LATEST_SQUARED_SLOPE]) * (
        1 / _LATEST_EVENTS
    )
    fit[_LATEST_H] += (curvature - fit[_LATEST_H]) * (1 / _LATEST_EVENTS)
    pull, curvature = weight * (curvature * served_total - slope), weight * curvature
    fit[_H_ZZ] += curvature * old_total * old_total
    fit[_H_Z] += curvature * old_total
    fit[_H] += curvature
    fit[_H_Z_BEST] += pull * old_total
    fit[_H_BEST] += pull


@inlined
def memory_events(age: float) -> float:
    return min(max(age, 2000), _MEMORY_EVENTS)


@subroutine
def refit(fit: Array, forgotten: float) -> None:
    for at in range(_H_ZZ, _H_BEST + 1):
        fit[at] *= 1 - forgotten
    squares, count = fit[_H_ZZ] + _PRIOR_CURVATURE, fit[_H] + _PRIOR_CURVATURE
    product, determinant = fit[_H_Z_BEST] + _PRIOR_CURVATURE, squares * count - fit[_H_Z] ** 2
    trust = min(max((product * count - fit[_H_BEST] * fit[_H_Z]) / determinant, 0.05), 2.0)
    fit[DOUBT], fit[BIAS] = 1 - trust, (fit[_H_BEST] - trust * fit[_H_Z]) / count
