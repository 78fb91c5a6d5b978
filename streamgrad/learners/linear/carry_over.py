"""Starts a new model from an old one's weights, also where their features differ."""

import numpy as np

from streamgrad.errors import ConfigError
from streamgrad.features.layout import UNUSED, Layout
from streamgrad.features.numbers import KNOTS
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.linear.rates import TOTALS, by_group, first_tuning
from streamgrad.model.state import ModelState

_DROPPED = -1


def carry_over(seed: ModelState, spec: Spec) -> tuple[Array, Array, Array]:
    """The scaling, tuning and weights of `seed`, laid out for `spec`."""
    if differences := [
        found for found in spec.differences(seed.spec) if found.startswith("model.")
    ]:
        raise ConfigError(
            f"model.start_from needs the old model's settings: {'; '.join(differences)}"
        )
    old, new = Layout(seed.spec), Layout(spec)

    tuning, old_tuning = first_tuning(spec), np.frombuffer(seed.head.tuning)
    tuning[:TOTALS] = old_tuning[:TOTALS]
    old_groups = {name: group for group, name in enumerate(old.group_names)}
    for group, key in enumerate(new.group_names):
        if key in old_groups:
            by_group(tuning)[:, group] = by_group(old_tuning)[:, old_groups[key]]

    scaling, old_scaling = read_scaling(None, spec), seed.scaling
    if spec.loss == "squared" or spec.label == seed.spec.label:
        scaling[-1] = old_scaling[-1]
    moves = np.full(old.first_hashed, _DROPPED)
    moves[0] = 0
    for row, name in enumerate(spec.numbers):
        if name not in seed.spec.numbers:
            continue
        old_row = seed.spec.numbers.index(name)
        scaling[row], moves[1 + old_row] = old_scaling[old_row], 1 + row
        knots, old_knots = (
            new.tables.numbers[row]["first_knot"],
            old.tables.numbers[old_row]["first_knot"],
        )
        if UNUSED not in (knots, old_knots):
            moves[old_knots : old_knots + KNOTS] = range(knots, knots + KNOTS)

    entries = seed.weights.entries()
    indices = entries["index"].astype(np.int64)
    is_hashed = indices >= old.first_hashed
    indices[is_hashed] += new.first_hashed - old.first_hashed
    indices[~is_hashed] = moves[indices[~is_hashed]]
    entries["index"] = indices
    return scaling, tuning, entries[indices != _DROPPED]
