"""Lays an old linear model out for other features."""

from collections.abc import Sequence

import numpy as np

from streamgrad.features.layout import UNUSED, Layout
from streamgrad.features.numbers import KNOTS
from streamgrad.features.scaling import shared_numbers
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.linear.tuning import TOTALS, by_group, first_tuning

_DROPPED = -1
GroupNames = Sequence[tuple[str, tuple[str, ...]]]


def moved_tuning(old: GroupNames, new: GroupNames, old_tuning: Array) -> Array:
    tuning = first_tuning(len(new))
    tuning[:TOTALS] = old_tuning[:TOTALS]
    old_groups = {name: group for group, name in enumerate(old)}
    for group, key in enumerate(new):
        if key in old_groups:
            by_group(tuning)[:, group] = by_group(old_tuning)[:, old_groups[key]]
    return tuning


def moved_entries(old_spec: Spec, spec: Spec, entries: Array) -> Array:
    old, new = Layout(old_spec), Layout(spec)
    moves = np.full(old.first_hashed, _DROPPED)
    moves[0] = 0
    for row, old_row in shared_numbers(old_spec, spec):
        moves[1 + old_row] = 1 + row
        knots = new.tables.numbers[row]["first_knot"]
        old_knots = old.tables.numbers[old_row]["first_knot"]
        if UNUSED not in (knots, old_knots):
            moves[old_knots : old_knots + KNOTS] = range(knots, knots + KNOTS)
    indices = entries["index"].astype(np.int64)
    is_hashed = indices >= old.first_hashed
    indices[is_hashed] += new.first_hashed - old.first_hashed
    indices[~is_hashed] = moves[indices[~is_hashed]]
    moved: Array = entries[indices != _DROPPED]
    moved["index"] = indices[indices != _DROPPED]
    return moved
