"""The SGD kernel: score each row, then learn from it."""

import math
from typing import NamedTuple, Self

import numpy as np

from streamgrad.compiled import Array, inlined, prefetch, subroutine, vector_kernel
from streamgrad.config import Learning
from streamgrad.features.rows import Rows
from streamgrad.formats.reasons import NOT_FINITE, OK
from streamgrad.model.loss import Link, cost_of, prediction_from
from streamgrad.model.merge import MAX_SQUARES
from streamgrad.model.rates import (
    AGE,
    AGREEMENT,
    MEAN_WEIGHT,
    REACH,
    RETUNE_EVERY,
    rate_of,
    retune,
)

# A replica's slot. Its gain is 0 until the weight is touched.
WEIGHT, SQUARES, GAIN, TRACE = map(np.uint64, range(4))
SLOT_FLOATS = np.uint64(4)
TOUCHED, DEFERRED, BATCHED = range(3)  # what `Learner.counts` counts

f32 = np.float32
_FIRST_SQUARES = 0.1
_MAX_SQUARE = 100.0  # so that one event cannot age a weight for good
_LEAST_GAIN = 1e-12
_MAX_STEP = 1e18
_MAX_COST = 1e100
_LOOK_AHEAD = np.uint64(192)  # features


class Method(NamedTuple):
    """Where it is not `adaptive`, the rate is c1 / (updates * decay + c2)."""

    adaptive: bool
    tunes: bool
    c1: float
    c2: float
    decay: float
    l1: float
    l2: float
    batch_size: int

    @classmethod
    def of(cls, learning: Learning) -> Self:
        adaptive = learning.schedule == "adaptive"
        return cls(
            adaptive=adaptive,
            tunes=adaptive and learning.rate is None,
            c1=learning.c1 or learning.rate or 1.0,
            c2=learning.c2 or 1.0,
            decay=float(learning.schedule == "decay"),
            l1=float(learning.l1),
            l2=float(learning.l2),
            batch_size=learning.batch_size,
        )


class Learner(NamedTuple):
    slots: Array  # flat float32
    touched: Array
    counts: Array
    totals: Array  # the tuning's totals,
    state: Array  # and its groups
    groups: Array
    rates: Array  # flat float32: each group's rate and emphasis
    slopes: Array  # of one row's weighted sum, in each group's log rate
    deferred_indices: Array  # the steps of an unfinished mini-batch
    deferred_steps: Array
    # One row's features:
    sizes: Array
    squares: Array
    emphases: Array
    steps: Array


@subroutine
def _set_rates(learner: Learner) -> None:
    for group in range(len(learner.groups)):
        learner.rates[2 * group] = rate_of(learner.groups, learner.state, group)
        learner.rates[2 * group + 1] = learner.groups[group]["emphasis"]


@vector_kernel
def finish_batch(learner: Learner) -> None:
    """Take the mean of the deferred steps."""
    for at in range(learner.counts[DEFERRED]):
        slot = learner.deferred_indices[at] * SLOT_FLOATS
        learner.slots[slot + WEIGHT] += learner.deferred_steps[at] / learner.counts[BATCHED]
    learner.counts[DEFERRED] = learner.counts[BATCHED] = 0


@inlined
def _derivatives(
    totals: Array, method: Method, link: Link, prediction: float, label: float, weight: float
) -> tuple[float, float]:
    """The cost's gradient and curvature in the row's weighted sum."""
    gradient, curvature = (prediction - label) / link.spread, 1.0
    if link.logistic:
        # The middle term keeps a confident miss from moving the logit by more than 5.
        curvature = max(prediction * (1 - prediction), 0.2 * abs(gradient), 0.001)
    elif method.adaptive:
        gradient = min(max(gradient, -2 * totals[REACH]), 2 * totals[REACH])
        totals[REACH] = max(0.9999 * totals[REACH], abs(gradient), 0.001)
    if method.adaptive and (weight != 1 or totals[MEAN_WEIGHT] != 1):
        totals[MEAN_WEIGHT] += (weight - totals[MEAN_WEIGHT]) / min(totals[AGE] + 1, 10_000)
        weight /= max(totals[MEAN_WEIGHT], 1e-30)
    return gradient * weight, curvature * weight


@subroutine
def _penalised(method: Method, weight: float, step: float, rate: float) -> float:
    """The step with L2 shrinking the weight, and L1 drawing it to zero but not past."""
    moved = weight + step - min(rate * method.l2, 1.0) * weight
    return math.copysign(max(abs(moved) - rate * method.l1, 0.0), moved) - weight


@vector_kernel
def learn_rows(learner: Learner, method: Method, link: Link, rows: Rows, scored: Array) -> None:
    """Fill `scored` with predictions, then costs. A row that would break a weight is rejected."""
    slots, counts, totals, rates = learner.slots, learner.counts, learner.totals, learner.rates
    sizes, squares, steps, slopes = learner.sizes, learner.squares, learner.steps, learner.slopes
    indices, groups, agreement = rows.indices, rows.groups, learner.state[AGREEMENT]
    is_plain = method.l1 == 0 and method.l2 == 0 and method.batch_size == 1
    last = np.uint64(max(rows.bounds[-1] - 1, 0))
    _set_rates(learner)
    for row in range(len(rows.status)):
        scored[0, row] = scored[1, row] = math.nan
        if rows.status[row] != OK:
            continue
        first, size = (
            np.uint64(rows.bounds[row]),
            np.uint64(rows.bounds[row + 1] - rows.bounds[row]),
        )

        total = 0.0
        for group in range(len(slopes)):
            slopes[group] = 0
        for k in range(size):
            prefetch(slots, indices[min(first + k + _LOOK_AHEAD, last)] * SLOT_FLOATS)
            slot, rate = indices[first + k] * SLOT_FLOATS, groups[first + k] * np.uint64(2)
            total += slots[slot + WEIGHT] * rows.values[first + k]
            sizes[k], squares[k] = rows.values[first + k], slots[slot + SQUARES]
            slopes[groups[first + k]] += slots[slot + TRACE] * sizes[k]
            steps[k], learner.emphases[k] = rates[rate], rates[rate + np.uint64(1)]
        prediction = prediction_from(link, total)
        cost = cost_of(link, prediction, rows.labels[row])
        if not (cost < _MAX_COST and abs(total) < _MAX_COST):
            rows.status[row] = NOT_FINITE
            continue
        gradient, curvature = _derivatives(
            totals, method, link, prediction, rows.labels[row], rows.weights[row]
        )

        # `steps` gets each feature's rate; `reach` is how far a unit gradient moves the sum.
        squared, reach = f32(min(gradient * gradient, _MAX_STEP)), f32(0)
        if method.adaptive:
            for k in range(size):
                square = sizes[k] * sizes[k]
                grown = squares[k] + min(squared * square * learner.emphases[k], f32(_MAX_SQUARE))
                squares[k] = min(grown, f32(MAX_SQUARES))
                steps[k] /= np.sqrt(squares[k] + f32(_FIRST_SQUARES))
                reach += steps[k] * square
        else:
            updates = totals[AGE] // method.batch_size
            for k in range(size):
                steps[k] = method.c1 / (updates * method.decay + method.c2)
                reach += steps[k] * sizes[k] * sizes[k]
        damping = 1 / (1 + curvature * reach)  # keeps a step from overshooting
        descent = f32(-gradient * damping if method.adaptive else -gradient)
        if not abs(descent) * math.sqrt(reach) < _MAX_STEP:
            rows.status[row] = NOT_FINITE
            continue
        scored[0, row], scored[1, row] = prediction, cost

        # `pull` is the share of the error that this row removes; a weight's own part of it
        # counts as gain, and so does a share of the rest that grows as the weight is seen more.
        stiffness = f32(curvature * damping / method.batch_size)
        pull, touched = stiffness * reach, np.uint64(counts[TOUCHED])
        for group in range(len(slopes)):
            agreement[group] -= gradient * slopes[group]
        for k in range(size):
            index, move = indices[first + k], steps[k] * sizes[k]
            slot, step = index * SLOT_FLOATS, descent * move
            shared = pull * (f32(0.1) + f32(0.002) * squares[k])
            gain = slots[slot + GAIN]
            learner.touched[touched] = index
            touched += np.uint64(gain == 0)
            gain += min(pull, stiffness * move * sizes[k] + shared) + f32(_LEAST_GAIN)
            slots[slot + SQUARES], slots[slot + GAIN] = squares[k], gain
            slots[slot + TRACE] += step - stiffness * move * slopes[groups[first + k]]
            if is_plain:
                slots[slot + WEIGHT] += step
                continue
            if k:  # the intercept comes first, and is not penalised
                step = f32(_penalised(method, slots[slot + WEIGHT], step, steps[k]))
            learner.deferred_indices[counts[DEFERRED]] = indices[first + k]
            learner.deferred_steps[counts[DEFERRED]] = step
            counts[DEFERRED] += 1
        counts[TOUCHED] = touched
        totals[AGE] += 1
        if not is_plain:
            counts[BATCHED] += 1
            if counts[BATCHED] == method.batch_size:
                finish_batch(learner)
        if method.tunes and int(totals[AGE]) % RETUNE_EVERY == 0:
            retune(learner.groups, learner.state, totals[AGE])
            _set_rates(learner)
