"""The SGD kernel: score each row, then learn from it."""

from streamgrad.config.delay import Delay
from streamgrad.events.reasons import NOT_FINITE, OK
from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import Array, inlined, kernel, prefetch, signed, unsigned
from streamgrad.learners.family import AGE
from streamgrad.learners.linear.calibration import (
    QUANTILE_MEMORY,
    calibrated,
    memory_events,
    observe,
    refit,
)
from streamgrad.learners.linear.history import close_step, note_slots, open_step, pass_time
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.rates import (
    RETUNE_EVERY,
    drain_of,
    limit_of,
    note_levels,
    rate_of,
    retune,
)
from streamgrad.learners.linear.row_step import (
    HALF_FADED_AT,
    MAX_STEP,
    defer_steps,
    gather,
    scatter,
    set_changes,
    set_row_rates,
)
from streamgrad.learners.linear.tuning import ERROR_LIMIT, LARGEST_ERROR, MEAN_MISS, MEAN_WEIGHT
from streamgrad.learners.linear.weights import (
    LAST_USE,
    OLD_WEIGHT,
    SLOT_FLOATS,
    WEIGHT,
    class_index,
)
from streamgrad.learners.linear.workspace import BATCHED, DEFERRED, UNTUNED, Workspace
from streamgrad.learners.losses.link import (
    MULTICLASS,
    QUANTILE,
    Link,
    curvature_at,
    has_bounded_slope,
    offset_of,
    online_derivatives,
    predict_in_place,
    prediction_from,
    target_of,
)

_MAX_ERROR = 1e50
_RAISE_LIMIT_EVERY = 1024  # events, so that a burst of wild labels cannot raise it far
_YOUNG_EVENTS = 2000
_CALIBRATED_FROM = 1000  # an age; a younger model says little of how later ones will fare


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
def _tune(work: Workspace, link: Link, rows: Rows, row: int) -> None:
    age = work.totals[AGE]
    work.counts[UNTUNED] = (work.counts[UNTUNED] + 1) % RETUNE_EVERY
    if not work.counts[UNTUNED]:
        retune(work.groups, work.state, age)
        note_levels(work.state, work.block.floats, rows, row, age / RETUNE_EVERY)
        refit(
            work.fit,
            RETUNE_EVERY / (QUANTILE_MEMORY if link.loss == QUANTILE else memory_events(age)),
        )
        _set_rates(work)


@inlined
def _hashed_weights(work: Workspace) -> int:
    return len(work.block.touched) - 1 - work.first_hashed


@inlined
def _set_chances(
    work: Workspace, link: Link, rows: Rows, row: int, indices: Array, scored: Array
) -> None:
    """All classes are scored before any of them learns."""
    slots, size = work.block.floats, len(work.block.touched) - 1
    for output in range(len(link.priors)):
        total = old_total = 0.0
        for at in range(rows.bounds[row], rows.bounds[row + 1]):
            slot = (
                unsigned(class_index(signed(indices[at]), output, work.first_hashed, size))
                * SLOT_FLOATS
            )
            total += slots[slot + WEIGHT] * rows.values[at]
            old_total += slots[slot + OLD_WEIGHT] * rows.values[at]
        scored[0, output, row] = work.chances[0, output] = total
        scored[1, output, row] = work.chances[1, output] = old_total
    for age in range(2):
        predict_in_place(link, work.chances[age], 0.0)


@inlined
def _learn_output(
    work: Workspace,
    method: Method,
    link: Link,
    rows: Rows,
    row: int,
    output: int,
    weight: float,
    scored: Array,
) -> bool:
    """Take the step for one of a row's totals, unless it would break a weight."""
    totals, history, then = work.totals, work.history, work.history.then[0]
    first, label = rows.bounds[row], target_of(link, rows.labels[row], output)
    size, has_classes = rows.bounds[row + 1] - first, link.loss == MULTICLASS
    total, old_total, unused = gather(work, rows, first, size)
    served_total = calibrated(then["fit"], old_total)
    if has_classes:
        own, served = work.chances[0, output], work.chances[1, output]
    else:
        start = link.priors[0] + offset_of(link, rows, row)
        own, served = (
            prediction_from(link, start + total),
            prediction_from(link, start + served_total),
        )
        scored[0, 0, row], scored[1, 0, row] = calibrated(work.fit, total), served_total
    if not abs(total) + abs(old_total) + abs(own - label) < _MAX_ERROR:
        return False
    if link.loss == QUANTILE:
        miss = min(max(abs(own - label) / link.spread, 1e-6), 10 * totals[MEAN_MISS])
        totals[MEAN_MISS] += (miss - totals[MEAN_MISS]) / min(totals[AGE] + 10, 500)
        link = Link(
            link.loss, link.priors, link.centre, link.spread, link.quantile, totals[MEAN_MISS]
        )
    gradient, curvature = online_derivatives(link, own, label)
    gradient = _clipped(totals, method, link, gradient)
    reach = set_row_rates(work, method, rows, first, size, gradient * weight)
    damping = weight / (1 + weight * curvature * reach)  # keeps a step from overshooting
    descent = -gradient * (damping if method.adaptive else weight)
    if not descent * descent * reach + reach < MAX_STEP**2:
        return False
    served_gradient = _clipped(totals, method, link, online_derivatives(link, served, label)[0])
    served_gradient *= weight * method.tunes
    set_changes(work, rows, first, size, descent, curvature * damping / method.batch_size, reach)
    if not method.is_plain:
        defer_steps(work, method, rows, first, size)
    faded = scatter(work, rows, first, size, served_gradient)
    note_slots(history, work.block.floats, rows.indices[first : first + size])
    _note_error(totals, gradient)
    if method.tunes:
        work.turnover[0] += (unused + faded) / _hashed_weights(work)
        if then["age"] >= _CALIBRATED_FROM and not has_classes:
            observe(
                work.fit,
                old_total,
                served_total,
                served_gradient,
                weight * curvature_at(link, served),
            )
    return True


@kernel
def learn_rows(
    work: Workspace,
    method: Method,
    delay: Delay,
    link: Link,
    rows: Rows,
    indices: Array,
    clocks: Array,
    scored: Array,
    parts: Array,
) -> None:
    """Fill `scored` as `Learner.learn` has it, and `parts`, if it has room, with what each feature
    adds to those two totals. For classes, `rows.indices` is overwritten from `indices`.
    """
    totals, history, slots = work.totals, work.history, work.block.floats
    _set_rates(work)
    for row in range(len(rows.status)):
        if rows.status[row] != OK:
            continue
        waited = min(delay.amount, totals[AGE] / 4) if delay.is_usual else delay.amount
        pass_time(history, slots, clocks[row], waited)
        features = range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1]))
        if parts.shape[1]:
            for at in features:
                prefetch(slots, indices[at + unsigned(SPARE_FEATURES)] * SLOT_FLOATS)
                parts[0, at] = slots[indices[at] * SLOT_FLOATS + WEIGHT] * rows.values[at]
                parts[1, at] = slots[indices[at] * SLOT_FLOATS + OLD_WEIGHT] * rows.values[at]
        if link.loss == MULTICLASS:
            _set_chances(work, link, rows, row, indices, scored)
        weight, is_sound = _relative_weight(totals, method, rows.weights[row]), True
        open_step(history, clocks[row])
        for output in range(len(link.priors)):
            if link.loss == MULTICLASS:
                for at in features:
                    rows.indices[at] = class_index(
                        signed(indices[at]), output, work.first_hashed, len(work.block.touched) - 1
                    )
            is_sound = is_sound and _learn_output(
                work, method, link, rows, row, output, weight, scored
            )
        if is_sound:
            work.counts[BATCHED] += not method.is_plain
            if work.counts[BATCHED] == method.batch_size:
                finish_batch(work)
            totals[AGE] += 1
            if method.tunes:
                _tune(work, link, rows, row)
        else:
            rows.status[row] = NOT_FINITE
        close_step(history, totals[AGE], work.fit)


@kernel
def take_in_rows(work: Workspace, indices: Array, clock: float, fades: bool) -> None:
    """Note slots that other workers have changed, as one step."""
    slots, turnover = work.block.floats, work.turnover[0]
    for index in indices:
        slot = index * SLOT_FLOATS
        idle = (turnover - slots[slot + LAST_USE]) / HALF_FADED_AT
        is_new = slots[slot + LAST_USE] == 0 and slots[slot + OLD_WEIGHT] == 0
        work.turnover[0] += (
            fades * (1.0 if is_new else 1 - 1 / (idle * idle + 1)) / _hashed_weights(work)
        )
        slots[slot + LAST_USE] = turnover
    open_step(work.history, clock)
    note_slots(work.history, slots, indices)
    close_step(work.history, work.totals[AGE], work.fit)
