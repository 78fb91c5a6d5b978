"""The SGD kernel: score each row, then learn from it."""

import math
from typing import NamedTuple

import numpy as np

from streamgrad.events.reasons import NOT_FINITE, OK
from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.jit.simd import (
    VECTOR_FLOATS,
    add_four,
    copy_four,
    least,
    load_first,
    load_fours,
    load_pairs,
    load_singles,
    over_root,
    store,
    total_of,
)
from streamgrad.learners.blocks import LEAST_GAIN, WorkingBlock, note_touch
from streamgrad.learners.family import AGE
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.rates import (
    AGREEMENT,
    MEAN_WEIGHT,
    REACH,
    RETUNE_EVERY,
    rate_of,
    retune,
)
from streamgrad.learners.linear.weights import MAX_SQUARES
from streamgrad.learners.losses.link import (
    Link,
    cost_of,
    has_bounded_slope,
    online_derivatives,
    prediction_from,
)

GAIN, WEIGHT, SQUARES, TRACE = map(np.uint64, range(4))  # of a working row, or *slot*
SLOT_FLOATS = np.uint64(4)
DEFERRED, BATCHED = range(2)  # what `Workspace.counts` counts

f32 = np.float32
_FIRST_SQUARES = 0.1
_MAX_SQUARE = 100.0  # so that one event cannot age a weight for good
_MAX_STEP = 1e18
_MAX_ERROR = 1e50


class Workspace(NamedTuple):
    """Arrays of records are flat float32."""

    block: WorkingBlock
    counts: Array
    totals: Array  # the tuning's totals,
    state: Array  # and its groups
    groups: Array
    rates: Array  # records of (rate, emphasis, limit, nothing), by group
    slopes: Array  # of one row's weighted sum, in each group's log rate
    deferred_indices: Array  # the steps of an unfinished mini-batch
    deferred_steps: Array
    # For each feature of one row:
    row_slots: Array  # its slot, and later what to add to that
    row_groups: Array  # its group's record of `rates`
    row_rates: Array  # (its own rate, its squares)
    row_slopes: Array


@inlined
def _set_rates(work: Workspace) -> None:
    for group in range(len(work.groups)):
        emphasis = work.groups[group]["emphasis"]
        work.rates[4 * group] = rate_of(work.groups, work.state, group)
        work.rates[4 * group + 1] = emphasis
        work.rates[4 * group + 2] = emphasis * work.groups[group]["limit"]


@kernel
def finish_batch(work: Workspace) -> None:
    """Take the mean of the deferred steps."""
    for at in range(work.counts[DEFERRED]):
        slot = work.deferred_indices[at] * SLOT_FLOATS
        work.block.floats[slot + WEIGHT] += work.deferred_steps[at] / work.counts[BATCHED]
    work.counts[DEFERRED] = work.counts[BATCHED] = 0


@inlined
def _derivatives(
    totals: Array, method: Method, link: Link, prediction: float, label: float, weight: float
) -> tuple[float, float]:
    """The cost's gradient and curvature in the row's weighted sum."""
    gradient, curvature = online_derivatives(link, prediction, label)
    if method.adaptive and not has_bounded_slope(link):
        gradient = min(max(gradient, -2 * totals[REACH]), 2 * totals[REACH])
        totals[REACH] = max(0.9999 * totals[REACH], abs(gradient), 0.001)
    if method.adaptive and (weight != 1 or totals[MEAN_WEIGHT] != 1):
        totals[MEAN_WEIGHT] += (weight - totals[MEAN_WEIGHT]) / min(totals[AGE] + 1, 10_000)
        weight /= max(totals[MEAN_WEIGHT], 1e-30)
    return gradient * weight, curvature * weight


@inlined
def _gather(work: Workspace, rows: Rows, first: int, size: int) -> float:
    """Bring a row's slots together, and give its weighted sum."""
    slots, slopes = work.block.floats, work.slopes
    for group in range(len(slopes)):
        slopes[group] = 0
    total = 0.0
    for k in range(size):
        at = unsigned(first + k)
        prefetch(slots, rows.indices[at + unsigned(SPARE_FEATURES)] * SLOT_FLOATS)
        index, group, value = rows.indices[at], rows.groups[at], rows.values[at]
        total += slots[index * SLOT_FLOATS + WEIGHT] * value
        slopes[group] += slots[index * SLOT_FLOATS + TRACE] * f32(value)
        copy_four(slots, index, work.row_slots, k)
        copy_four(work.rates, group, work.row_groups, k)
    return total


@inlined
def _set_row_rates(
    work: Workspace, method: Method, rows: Rows, first: int, size: int, gradient: float
) -> float:
    """Give each feature its rate, and say how far a gradient of 1 would move the weighted sum."""
    squared, reach = min(gradient * gradient, _MAX_STEP), load_first(rows.values, first, 0)
    updates = 0.0 if method.adaptive else work.totals[AGE] // method.batch_size
    for k in range(0, size, VECTOR_FLOATS):
        values = load_first(rows.values, first + k, size - k)
        squares = load_fours(work.row_slots, k)[2]
        rates, emphases, limits, _ = load_fours(work.row_groups, k)
        if method.adaptive:
            grown = squares + least(values * values * emphases * squared, _MAX_SQUARE)
            squares = least(grown, MAX_SQUARES)
            inverse_root = over_root(1, squares + _FIRST_SQUARES)
            rates = least(rates, limits * inverse_root) * inverse_root
        else:
            rates = rates * 0 + method.c1 / (updates * method.decay + method.c2)
        reach = reach + rates * values * values
        store(work.row_rates, k, (rates, squares))
    return total_of(reach)  # type: ignore[no-any-return]


@inlined
def _set_changes(
    work: Workspace,
    rows: Rows,
    first: int,
    size: int,
    descent: float,
    stiffness: float,
    reach: float,
) -> None:
    """Replace each of the row's slots by what is to be added to it."""
    for k in range(size):
        work.row_slopes[k] = work.slopes[rows.groups[unsigned(first + k)]]
    # `pull` is the share of the error that this row removes. A weight's own part of it counts as
    # gain, and so does a share of the rest that grows as the weight is seen more.
    pull = stiffness * reach
    for k in range(0, size, VECTOR_FLOATS):
        values, (rates, squares) = (
            load_first(rows.values, first + k, size - k),
            load_pairs(work.row_rates, k),
        )
        moves = rates * values
        gains = least(moves * values * stiffness + (squares * 0.002 + 0.1) * pull, pull)
        traces = moves * (descent - load_singles(work.row_slopes, k)[0] * stiffness)
        growth = squares - load_fours(work.row_slots, k)[2]
        store(work.row_slots, k, (gains + LEAST_GAIN, moves * descent, growth, traces))


@inlined
def _defer_steps(work: Workspace, method: Method, rows: Rows, first: int, size: int) -> None:
    """Hold the weights' steps back for the mini-batch. L2 shrinks them; L1 draws them to zero."""
    for k in range(size):
        index, rate = rows.indices[first + k], work.row_rates[2 * k]
        step, weight = work.row_slots[4 * k + 1], work.block.floats[index * SLOT_FLOATS + WEIGHT]
        if k:  # the intercept comes first, and is not penalised
            moved = weight + step - min(rate * method.l2, 1.0) * weight
            step = math.copysign(max(abs(moved) - rate * method.l1, 0.0), moved) - weight
        work.deferred_indices[work.counts[DEFERRED]] = index
        work.deferred_steps[work.counts[DEFERRED]] = step
        work.counts[DEFERRED] += 1
        work.row_slots[4 * k + 1] = 0
    work.counts[BATCHED] += 1


@inlined
def _scatter(work: Workspace, rows: Rows, first: int, size: int) -> None:
    block, touched = work.block, work.block.touches[0]
    for k in range(size):
        index = rows.indices[unsigned(first + k)]
        touched = note_touch(block, touched, index, block.floats[index * SLOT_FLOATS + GAIN])
        add_four(work.row_slots, k, block.floats, index)
    block.touches[0] = touched


@kernel
def learn_rows(work: Workspace, method: Method, link: Link, rows: Rows, scored: Array) -> None:
    """Fill `scored` with predictions, then costs. A row that would break a weight is rejected."""
    totals, is_plain = work.totals, method.l1 == 0 and method.l2 == 0 and method.batch_size == 1
    _set_rates(work)
    for row in range(len(rows.status)):
        scored[0, row] = scored[1, row] = math.nan
        if rows.status[row] != OK:
            continue
        first, size, label = (
            rows.bounds[row],
            rows.bounds[row + 1] - rows.bounds[row],
            rows.labels[row],
        )
        total = _gather(work, rows, first, size)
        prediction = prediction_from(link, total)
        if not abs(total) + abs(prediction - label) < _MAX_ERROR:
            rows.status[row] = NOT_FINITE
            continue
        gradient, curvature = _derivatives(
            totals, method, link, prediction, label, rows.weights[row]
        )
        reach = _set_row_rates(work, method, rows, first, size, gradient)
        damping = 1 / (1 + curvature * reach)  # keeps a step from overshooting
        descent = -gradient * damping if method.adaptive else -gradient
        if not descent * descent * reach + reach < _MAX_STEP**2:
            rows.status[row] = NOT_FINITE
            continue
        _set_changes(
            work, rows, first, size, descent, curvature * damping / method.batch_size, reach
        )
        if not is_plain:
            _defer_steps(work, method, rows, first, size)
        _scatter(work, rows, first, size)
        if work.counts[BATCHED] == method.batch_size:
            finish_batch(work)
        scored[0, row], scored[1, row] = prediction, cost_of(link, prediction, label)
        totals[AGE] += 1
        if method.tunes:
            for group in range(len(work.slopes)):
                work.state[AGREEMENT, group] -= gradient * work.slopes[group]
            if int(totals[AGE]) % RETUNE_EVERY == 0:
                retune(work.groups, work.state, totals[AGE])
                _set_rates(work)
