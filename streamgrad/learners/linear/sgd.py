"""The SGD kernel: score each row, then learn from it."""

import math
from typing import NamedTuple

import numpy as np

from streamgrad.config.delay import Delay
from streamgrad.events.reasons import NOT_FINITE, OK
from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import Array, inlined, kernel, prefetch, signed, unsigned
from streamgrad.jit.simd import (
    VECTOR_FLOATS,
    add_four,
    copy_four,
    least,
    load_first,
    load_fours,
    load_pairs,
    load_singles,
    most,
    over_root,
    store,
    total_of,
)
from streamgrad.learners.blocks import LEAST_GAIN, WorkingBlock, note_touch
from streamgrad.learners.family import AGE
from streamgrad.learners.linear.calibration import calibrated, observe, refit
from streamgrad.learners.linear.history import History, close_step, note_slots, open_step, pass_time
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.rates import (
    RETUNE_EVERY,
    drain_of,
    limit_of,
    note_levels,
    rate_of,
    retune,
)
from streamgrad.learners.linear.tuning import AGREEMENT, ERROR_LIMIT, LARGEST_ERROR, MEAN_WEIGHT
from streamgrad.learners.linear.weights import (
    GAIN,
    LAST_USE,
    MAX_SQUARES,
    OLD_TRACE,
    OLD_WEIGHT,
    SLOT_FLOATS,
    SQUARES,
    TRACE,
    WEIGHT,
)
from streamgrad.learners.losses.link import (
    Link,
    cost_of,
    curvature_at,
    has_bounded_slope,
    online_derivatives,
    prediction_from,
)

DEFERRED, BATCHED, UNTUNED = range(3)  # what `Workspace.counts` counts

f32 = np.float32
_FIRST_SQUARES = 0.1
_MAX_SQUARE = 100.0  # so that one event cannot age a weight for good
_MAX_STEP = 1e18
_MAX_ERROR = 1e50
_TRACE_KEPT = 0.95  # at each use; traces from before a shift would hold the rates down after it
_HALF_FADED_AT = 0.2  # of the table's turnover since a weight's last use
_RAISE_LIMIT_EVERY = 1024  # events, so that a burst of wild labels cannot raise it far
_YOUNG_EVENTS = 2000
_CALIBRATED_FROM = 1000  # an age; a younger model says little of how later ones will fare


class Workspace(NamedTuple):
    """Arrays of records are flat float32."""

    block: WorkingBlock
    history: History
    counts: Array
    turnover: Array  # how many times over new values could have filled the hashed weights
    first_hashed: int
    totals: Array  # the tuning's totals,
    fit: Array  # its calibration,
    state: Array  # and its groups
    groups: Array
    rates: Array  # records of (rate, emphasis, limit, drain), by group
    slopes: Array  # of one row's weighted sum, in each group's log rate
    deferred_indices: Array  # the steps of an unfinished mini-batch
    deferred_steps: Array
    # For each feature of one row:
    row_slots: Array  # its slot, and later what to add to that
    row_groups: Array  # its group's record of `rates`
    row_rates: Array  # (its own rate, its squares)
    row_slopes: Array
    row_kept: Array  # the turnover since its last use, and later the share of it that is kept


@inlined
def _set_rates(work: Workspace) -> None:
    for group in range(len(work.groups)):
        work.rates[4 * group] = rate_of(work.groups, work.state, group)
        work.rates[4 * group + 1] = work.groups[group]["emphasis"]
        work.rates[4 * group + 2] = limit_of(work.groups, work.state, group)
        work.rates[4 * group + 3] = drain_of(work.state, group)


@kernel
def finish_batch(work: Workspace) -> None:
    """Take the mean of the deferred steps."""
    for at in range(work.counts[DEFERRED]):
        slot = work.deferred_indices[at] * SLOT_FLOATS
        work.block.floats[slot + WEIGHT] += work.deferred_steps[at] / work.counts[BATCHED]
    note_slots(work.history, work.block.floats, work.deferred_indices[: work.counts[DEFERRED]])
    work.counts[DEFERRED] = work.counts[BATCHED] = 0


@inlined
def _relative_weight(totals: Array, method: Method, weight: float) -> float:
    if method.adaptive and (weight != 1 or totals[MEAN_WEIGHT] != 1):
        totals[MEAN_WEIGHT] += (weight - totals[MEAN_WEIGHT]) / min(totals[AGE] + 1, 10_000)
        weight /= max(totals[MEAN_WEIGHT], 1e-30)
    return weight


@inlined
def _clipped(totals: Array, method: Method, link: Link, gradient: float) -> float:
    is_free = has_bounded_slope(link) or not method.adaptive
    return (
        gradient
        if is_free
        else min(max(gradient, -2 * totals[ERROR_LIMIT]), 2 * totals[ERROR_LIMIT])
    )


@inlined
def _note_error(totals: Array, gradient: float) -> None:
    largest = totals[LARGEST_ERROR] or totals[ERROR_LIMIT]
    totals[LARGEST_ERROR] = max(0.9999 * largest, abs(gradient), 0.001)
    if totals[AGE] < _YOUNG_EVENTS or int(totals[AGE]) % _RAISE_LIMIT_EVERY == 0:
        totals[ERROR_LIMIT] = totals[LARGEST_ERROR]


@inlined
def _gather(work: Workspace, rows: Rows, first: int, size: int) -> tuple[float, float, int]:
    """Bring a row's slots together. Give its total, its old total, and its count of new values."""
    slots, slopes, turnover = work.block.floats, work.slopes, f32(work.turnover[0])
    for group in range(len(slopes)):
        slopes[group] = 0
    total, old_total, unused = 0.0, 0.0, 0
    for k in range(size):
        at = unsigned(first + k)
        prefetch(slots, rows.indices[at + unsigned(SPARE_FEATURES)] * SLOT_FLOATS)
        index, group, value = rows.indices[at], rows.groups[at], rows.values[at]
        slot = index * SLOT_FLOATS
        total += slots[slot + WEIGHT] * value
        old_total += slots[slot + OLD_WEIGHT] * value
        slopes[group] += slots[slot + TRACE] * f32(value)
        is_used = slots[slot + SQUARES] > 0
        unused += not is_used
        work.row_kept[k] = (turnover - slots[slot + LAST_USE]) * f32(
            is_used & (index >= work.first_hashed)
        )
        copy_four(slots, 2 * signed(index), work.row_slots, k)
        copy_four(work.rates, group, work.row_groups, k)
    return total, old_total, unused


@inlined
def _set_row_rates(
    work: Workspace, method: Method, rows: Rows, first: int, size: int, gradient: float
) -> float:
    """Give each feature its rate, and say how far a gradient of 1 would move the weighted sum."""
    squared, reach = min(gradient * gradient, _MAX_STEP), load_first(rows.values, first, 0)
    updates = 0.0 if method.adaptive else work.totals[AGE] // method.batch_size
    for k in range(0, size, VECTOR_FLOATS):
        values = load_first(rows.values, first + k, size - k)
        # A weight that was long unused, while new values came, may by now be another value's.
        idle = load_singles(work.row_kept, k)[0] * (1 / _HALF_FADED_AT)
        kept = 1 / (idle * idle + 1)
        store(work.row_kept, k, (kept,))
        squares = most(
            load_fours(work.row_slots, k)[2] * kept, 0
        )  # past the row's end, it may be anything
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
        _, weights, old_squares, old_traces = load_fours(work.row_slots, k)
        kept, drains = load_singles(work.row_kept, k)[0], load_fours(work.row_groups, k)[3]
        steps = moves * (descent - drains * stiffness) + weights * (kept - 1)
        traces = moves * (descent - load_singles(work.row_slopes, k)[0] * stiffness)
        traces = traces + old_traces * (kept * _TRACE_KEPT - 1)
        store(
            work.row_slots,
            k,
            (gains + (1 - kept) + LEAST_GAIN, steps, squares - old_squares, traces),
        )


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
def _scatter(work: Workspace, rows: Rows, first: int, size: int, served_gradient: float) -> float:
    """Apply the row's changes, and give how many of its weights have faded."""
    block, slots, touched = work.block, work.block.floats, work.block.touches[0]
    agreements, turnover, kept = work.state[AGREEMENT], f32(work.turnover[0]), f32(0)
    for k in range(size):
        at = unsigned(first + k)
        index = rows.indices[at]
        slot = index * SLOT_FLOATS
        touched = note_touch(block, touched, index, slots[slot + GAIN])
        agreements[rows.groups[at]] -= served_gradient * rows.values[at] * slots[slot + OLD_TRACE]
        add_four(work.row_slots, k, slots, 2 * signed(index))
        slots[slot + LAST_USE] = turnover
        kept += work.row_kept[k]
    block.touches[0] = touched
    return size - kept  # type: ignore[return-value]


@inlined
def _tune(work: Workspace, rows: Rows, row: int) -> None:
    age = work.totals[AGE]
    work.counts[UNTUNED] = (work.counts[UNTUNED] + 1) % RETUNE_EVERY
    if not work.counts[UNTUNED]:
        retune(work.groups, work.state, age)
        note_levels(work.state, work.block.floats, rows, row, age / RETUNE_EVERY)
        refit(work.fit, RETUNE_EVERY, age)
        _set_rates(work)


@inlined
def _hashed_weights(work: Workspace) -> int:
    return len(work.block.touched) - 1 - work.first_hashed


@kernel
def learn_rows(
    work: Workspace,
    method: Method,
    delay: Delay,
    link: Link,
    rows: Rows,
    clocks: Array,
    scored: Array,
) -> None:
    """Fill `scored` as `Learner.learn` has it."""
    totals, history, slots = work.totals, work.history, work.block.floats
    _set_rates(work)
    for row in range(len(rows.status)):
        scored[0, row] = scored[1, row] = scored[2, row] = scored[3, row] = math.nan
        if rows.status[row] != OK:
            continue
        waited = min(delay.amount, totals[AGE] / 4) if delay.is_usual else delay.amount
        pass_time(history, slots, clocks[row], waited)
        first, label, then = rows.bounds[row], rows.labels[row], history.then[0]
        size = rows.bounds[row + 1] - first
        total, old_total, unused = _gather(work, rows, first, size)
        own = prediction_from(link, total)
        if not abs(total) + abs(old_total) + abs(own - label) < _MAX_ERROR:
            rows.status[row] = NOT_FINITE
            continue
        gradient, curvature = online_derivatives(link, own, label)
        gradient = _clipped(totals, method, link, gradient)
        weight = _relative_weight(totals, method, rows.weights[row])
        reach = _set_row_rates(work, method, rows, first, size, gradient * weight)
        damping = weight / (1 + weight * curvature * reach)  # keeps a step from overshooting
        descent = -gradient * (damping if method.adaptive else weight)
        if not descent * descent * reach + reach < _MAX_STEP**2:
            rows.status[row] = NOT_FINITE
            continue
        prediction = prediction_from(link, calibrated(work.fit, total))
        served_total = calibrated(then["fit"], old_total)
        served = prediction_from(link, served_total)
        scored[0, row], scored[1, row] = prediction, cost_of(link, prediction, label)
        scored[2, row], scored[3, row] = served, cost_of(link, served, label)
        served_gradient = _clipped(totals, method, link, online_derivatives(link, served, label)[0])
        served_gradient *= weight * method.tunes

        _set_changes(
            work, rows, first, size, descent, curvature * damping / method.batch_size, reach
        )
        if not method.is_plain:
            _defer_steps(work, method, rows, first, size)
        faded = _scatter(work, rows, first, size, served_gradient)
        open_step(history, clocks[row])
        note_slots(history, slots, rows.indices[first : first + size])
        if work.counts[BATCHED] == method.batch_size:
            finish_batch(work)
        _note_error(totals, gradient)
        totals[AGE] += 1
        if method.tunes:
            work.turnover[0] += (unused + faded) / _hashed_weights(work)
            if then["age"] >= _CALIBRATED_FROM:
                observe(
                    work.fit,
                    old_total,
                    served_total,
                    served_gradient,
                    weight * curvature_at(link, served),
                )
            _tune(work, rows, row)
        close_step(history, totals[AGE], work.fit)


@kernel
def take_in_rows(work: Workspace, indices: Array, clock: float, fades: bool) -> None:
    """Note slots that other workers have changed, as one step."""
    slots, turnover = work.block.floats, work.turnover[0]
    for index in indices:
        slot = index * SLOT_FLOATS
        idle = (turnover - slots[slot + LAST_USE]) / _HALF_FADED_AT
        is_new = slots[slot + LAST_USE] == 0 and slots[slot + OLD_WEIGHT] == 0
        work.turnover[0] += (
            fades * (1.0 if is_new else 1 - 1 / (idle * idle + 1)) / _hashed_weights(work)
        )
        slots[slot + LAST_USE] = turnover
    open_step(work.history, clock)
    note_slots(work.history, slots, indices)
    close_step(work.history, work.totals[AGE], work.fit)
