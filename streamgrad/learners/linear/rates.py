"""Learning rates that tune themselves, one for each group of weights.

Each weight keeps a trace: how it would differ had its rate been higher of late. Where the traces of
a delay ago agree with new gradients, a higher rate would have served better, so the rate rises.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgrad.config import Learning
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, inlined, subroutine
from streamgrad.learners.family import AGE, blend_tunings
from streamgrad.learners.linear.calibration import SUMS, memory_events
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.tuning import (
    AGREEMENT,
    CALIBRATION,
    LEVEL,
    LOG_RATE,
    POWER,
    PRESENCE,
    by_group,
)
from streamgrad.learners.linear.weights import SLOT_FLOATS, WEIGHT

RETUNE_EVERY = 32

_BASE_RATES = {"binary": 0.1, "classes": 0.1, "count": 0.07, "quantity": 0.07}
_META_STEP = 0.025
# Without this pull, an old model's rates sit at the floor and follow a shift slowly.
_RESTING_LOG_RATE, _PULL_TO_REST = -1.0, 0.0015
FLOOR, _HIGHEST = -1.5, 5.0
_LIMITED_UP_TO = 2.0  # a higher log rate shows a shift, and lifts the limit too
_LEVEL_DRAIN = 0.5
_MEMORY_EVENTS = 1000  # about how long a worker takes to settle a rate

GROUP = np.dtype(
    [(name, "f8") for name in ("base", "floor", "ceiling", "emphasis", "limit", "kind", "is_tried")]
)


_NO_LIMIT = 1e30


class Kind(NamedTuple):
    ceiling: float  # of the log rate
    size: float = 1.0  # the features learn as if they were this much larger
    # A weight's rate stays under this many times the best one for data that does not drift,
    # so that rare values can learn fast without common ones swinging as fast.
    limit: float = _NO_LIMIT
    floor: float = FLOOR


_CATEGORY = Kind(3.5, limit=5.0)
_KINDS = {
    "linear": Kind(_HIGHEST),
    "numeric": Kind(_HIGHEST),
    "knots": Kind(_HIGHEST, size=0.7),
    "value": _CATEGORY._replace(floor=-4.0),  # most numbers need no such detail
    "pair": _CATEGORY._replace(floor=-4.0),
    "overlap": Kind(_HIGHEST, size=3.0),
    "text": Kind(2.0, size=2.0, limit=1.5),
    # A date's weight would otherwise soak up what the weights that outlast it should learn.
    "date": Kind(-1.0),
    "date and hour": Kind(-1.0),
}
_INTERCEPT, _QUANTITY_INTERCEPT = Kind(1.4, size=2.0), Kind(3.0)


def group_table(spec: Spec, names: Sequence[str], learning: Learning) -> Array:
    """`names` are those of the groups' kinds."""
    kinds = [
        _QUANTITY_INTERCEPT if spec.label_kind == "quantity" else _INTERCEPT,
        *(_KINDS.get(name, _CATEGORY) for name in names[1:]),
    ]
    numbers = {name: number for number, name in enumerate(["intercept", *_KINDS])}
    table = np.zeros(len(names), GROUP)
    table["ceiling"], sizes, limits, table["floor"] = np.array(kinds).T
    table["base"], table["emphasis"] = learning.rate or _BASE_RATES[spec.label_kind], sizes**2
    table["limit"] = _NO_LIMIT if learning.rate else limits
    table["kind"] = [numbers.get(name, -1) for name in names]
    table["is_tried"] = [name != "pair" for name in names]  # a new model has none
    return table


@subroutine
def retune(groups: Array, state: Array, age: float) -> None:
    keep = min(0.98, 1 - RETUNE_EVERY / age)
    pooled = 0.0
    for group in range(len(groups)):
        square = state[AGREEMENT, group] ** 2 + 1e-20
        state[POWER, group] = keep * state[POWER, group] + (1 - keep) * square
        pooled += state[POWER, group]
    pooled /= len(groups)
    step = _META_STEP * math.sqrt(1 + 10_000 / (age + 100))
    for group in range(len(groups)):
        move = step * state[AGREEMENT, group] / math.sqrt(state[POWER, group] + pooled)
        log_rate = state[LOG_RATE, group]
        log_rate += _PULL_TO_REST * (_RESTING_LOG_RATE - log_rate) + move
        state[LOG_RATE, group] = min(
            max(log_rate, groups[group]["floor"]), groups[group]["ceiling"]
        )
        state[AGREEMENT, group] = 0


@inlined
def rate_of(groups: Array, state: Array, group: int) -> float:
    base = groups[group]["base"] * groups[group]["emphasis"]
    return base * math.exp(state[LOG_RATE, group])  # type: ignore[no-any-return]


@inlined
def limit_of(groups: Array, state: Array, group: int) -> float:
    lift = math.exp(max(state[LOG_RATE, group] - _LIMITED_UP_TO, 0.0))
    return groups[group]["limit"] * groups[group]["emphasis"] * lift  # type: ignore[no-any-return]


@subroutine
def note_levels(state: Array, slots: Array, rows: Rows, row: int, samples: float) -> None:
    """Take a row as one more sample of each group's level and presence."""
    of_level, of_presence = 1 / min(samples, 30), 1 / min(samples, 200)
    for group in range(state.shape[1]):
        state[LEVEL, group] *= 1 - of_level
        state[PRESENCE, group] *= 1 - of_presence
    for at in range(rows.bounds[row], rows.bounds[row + 1]):
        group, value = rows.groups[at], rows.values[at]
        state[LEVEL, group] += of_level * value * slots[rows.indices[at] * SLOT_FLOATS + WEIGHT]
        state[PRESENCE, group] += of_presence * value


@inlined
def drain_of(state: Array, group: int) -> float:
    """A field that every event has can hold the base rate as well as the intercept can, but a new
    value of it would then lack that. So its weights are drawn towards a mean of zero.
    """
    is_always_there = group > 0 and abs(state[PRESENCE, group] - 1) < 0.01
    return _LEVEL_DRAIN * state[LEVEL, group] if is_always_there else 0.0


def merge_tuning(groups: Array, now: Array, start: Array, end: Array) -> Array:
    ours, theirs = end[AGE] - start[AGE], now[AGE] - start[AGE]
    if ours <= 0:
        return now
    merged: Array = now + (end - now) * ours / (ours + max(theirs, 0))
    merged[AGE] = now[AGE] + ours
    memory = memory_events.py_func(now[AGE])  # type: ignore[attr-defined]
    merged[CALIBRATION][SUMS] = blend_tunings(now, start, end, memory)[CALIBRATION][SUMS]
    rates = by_group(blend_tunings(now, start, end, _MEMORY_EVENTS))[LOG_RATE]
    by_group(merged)[LOG_RATE] = np.clip(rates, groups["floor"], groups["ceiling"])
    by_group(merged)[AGREEMENT] = 0  # or every worker would act on it
    return merged


def rates_by_kind(
    spec: Spec, names: Sequence[str], learning: Learning, tuning: Array
) -> dict[str, float]:
    """By kind of feature, since there may be thousands of fields."""
    method = Method.of(learning)
    if not method.adaptive:
        return {"all": method.c1 / (tuning[AGE] // method.batch_size * method.decay + method.c2)}
    groups, state, rates = group_table(spec, names, learning), by_group(tuning), defaultdict(list)
    for group, kind in enumerate(names):
        rates[kind].append(rate_of.py_func(groups, state, group))  # type: ignore[attr-defined]
    return {kind: math.exp(np.log(of_kind).mean()) for kind, of_kind in rates.items()}
