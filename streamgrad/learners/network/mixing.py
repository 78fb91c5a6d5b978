"""Mixes the network's totals with the linear model's, and notes how each has served."""

from streamgrad.events.reasons import OK
from streamgrad.features.rows import Rows
from streamgrad.jit import Array, inlined, kernel
from streamgrad.learners.linear.calibration import QUANTILE_MEMORY
from streamgrad.learners.losses.link import (
    MULTICLASS,
    QUANTILE,
    Link,
    curvature_at,
    offset_of,
    online_derivatives,
    predict_in_place,
    row_cost,
    target_of,
)
from streamgrad.learners.network.predictor import Mix, mixed
from streamgrad.learners.network.tuning import (
    CURVATURE,
    ERROR_SQUARED,
    LABEL_SQUARED,
    LIFT,
    PULL,
    SHARE,
    SUMMED_LABEL,
    SUMMED_WEIGHT,
    WANTED_LIFT,
)

_MOST_COST = 25.0  # in squared spreads, so that one wild label decides nothing


@inlined
def _predict(link: Link, totals: Array, row: int, offset: float, predictions: Array) -> None:
    for output in range(len(link.priors)):
        predictions[output] = totals[output, row]
    predict_in_place(link, predictions, offset)


@kernel
def mix_in(
    own: Array,
    link: Link,
    rows: Rows,
    weights: Array,
    linear: Array,
    network: Array,
    old_mixes: Array,
    room: Array,
    residuals: Array,
) -> float:
    """Replace the `linear` totals, of both ages, by mixed ones; give the network's served cost.

    `residuals` gets the slope and curvature of the linear model's served cost, in the first total.
    """
    cost, mix = 0.0, Mix(own[SHARE], own[LIFT])
    for row in range(len(rows.status)):
        if rows.status[row] != OK:
            continue
        label, offset, weight = rows.labels[row], offset_of(link, rows, row), weights[row]
        _predict(link, network[1], row, offset, room)
        cost += weight * min(row_cost(link, room, label), _MOST_COST * link.spread**2)
        _predict(link, linear[1], row, offset, room)
        target = target_of(link, label, 0)
        slope = min(max(online_derivatives(link, room[0], target)[0], -10.0), 10.0)
        residuals[0, row], residuals[1, row] = weight * slope, weight * curvature_at(link, room[0])
        for output in range(len(link.priors)):
            room[output] = mixed(linear[1, output, row], network[1, output, row], mix)
        predict_in_place(link, room, offset)
        if link.loss == QUANTILE:
            slope, curvature = online_derivatives(link, room[0], label)
            own[WANTED_LIFT] += (
                own[LIFT] - weight * slope / curvature - own[WANTED_LIFT]
            ) / QUANTILE_MEMORY
        centre = 0.0  # of the gaps; classes' totals count only against each other
        for output in range(len(link.priors) if link.loss == MULTICLASS else 0):
            centre += room[output] * (network[1, output, row] - linear[1, output, row])
        for output in range(len(link.priors)):
            gap, chance = network[1, output, row] - linear[1, output, row] - centre, room[output]
            slope = online_derivatives(link, chance, target_of(link, label, output))[0]
            curvature = (
                (chance if link.loss == MULTICLASS else curvature_at(link, chance)) * gap * gap
            )
            own[CURVATURE] += weight * curvature
            own[PULL] += weight * (curvature * own[SHARE] - min(max(slope, -10.0), 10.0) * gap)
            for age in range(2):
                then = Mix(old_mixes[row, 0], old_mixes[row, 1]) if age else mix
                linear[age, output, row] = mixed(
                    linear[age, output, row], network[age, output, row], then
                )
        scaled, said = (target - link.centre) / link.spread, (room[0] - link.centre) / link.spread
        scaled = min(max(scaled, -10.0), 10.0)
        own[SUMMED_WEIGHT] += weight
        own[SUMMED_LABEL] += weight * scaled
        own[LABEL_SQUARED] += weight * scaled**2
        own[ERROR_SQUARED] += weight * min((said - scaled) ** 2, 100.0)
    return cost


def noise_share(own: Array) -> float:
    """Of the labels' variance, what the model leaves unexplained."""
    variance = (
        own[LABEL_SQUARED] - own[SUMMED_LABEL] ** 2 / own[SUMMED_WEIGHT]
        if own[SUMMED_WEIGHT] > 0
        else 0.0
    )
    return float(min(max(own[ERROR_SQUARED], 0.0) / variance, 1.0)) if variance > 0 else 1.0
