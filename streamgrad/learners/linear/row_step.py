"""One row's step: its slots are gathered, changed on vectors, and put back."""

import math

import numpy as np

from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import inlined, prefetch, signed, unsigned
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
from streamgrad.learners.blocks import LEAST_GAIN, note_touch
from streamgrad.learners.family import AGE
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.tuning import AGREEMENT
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
from streamgrad.learners.linear.workspace import DEFERRED, Workspace

f32 = np.float32
MAX_STEP = 1e18
HALF_FADED_AT = 0.2  # of the table's turnover since a weight's last use
_FIRST_SQUARES = 0.1
_MAX_SQUARE = 100.0  # so that one event cannot age a weight for good
_TRACE_KEPT = 0.95  # at each use; traces from before a shift would hold the rates down after it


@inlined
def gather(work: Workspace, rows: Rows, first: int, size: int) -> tuple[float, float, int]:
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
def set_row_rates(
    work: Workspace, method: Method, rows: Rows, first: int, size: int, gradient: float
) -> float:
    """Give each feature its rate, and say how far a gradient of 1 would move the weighted sum."""
    squared, reach = min(gradient * gradient, MAX_STEP), load_first(rows.values, first, 0)
    updates = 0.0 if method.adaptive else work.totals[AGE] // method.batch_size
    for k in range(0, size, VECTOR_FLOATS):
        values = load_first(rows.values, first + k, size - k)
        # A weight that was long unused, while new values came, may by now be another value's.
        idle = load_singles(work.row_kept, k)[0] * (1 / HALF_FADED_AT)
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
def set_changes(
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
def defer_steps(work: Workspace, method: Method, rows: Rows, first: int, size: int) -> None:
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


@inlined
def scatter(work: Workspace, rows: Rows, first: int, size: int, served_gradient: float) -> float:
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
