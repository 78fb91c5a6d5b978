"""What differs between two models, or two versions of one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.layout import Layout
from streamgrad.jit import Array
from streamgrad.model.state import ModelState
from streamgrad.reports.inspection import describe_model
from streamgrad.reports.strongest import name_strongest


def describe_differences(
    old: ModelState, new: ModelState, samples: Iterable[Cells] | None, top: int
) -> dict[str, Any]:
    """Hashed weights are named from the new model's `samples`, or else by the models themselves."""
    before, after = (describe_model(model, top=0) for model in (old, new))
    weights = {"intercept": (before["intercept"], after["intercept"])}
    for name in before["weights"] | after["weights"]:
        weights[name] = before["weights"].get(name, 0.0), after["weights"].get(name, 0.0)
    if old.spec.bits == new.spec.bits:
        shift = Layout(new.spec).first_hashed - Layout(old.spec).first_hashed
        now = _in_own_units(new)
        then = np.pad(_in_own_units(old), (max(shift, 0), 0))[max(-shift, 0) :][: len(now)]
        names = {index + shift: name for index, name in old.names.items()} | new.names
        if samples is not None:
            names = name_strongest(new, Featurizer(new.spec), samples, top, now - then)
        for index in sorted(names, key=lambda index: -abs(now[index] - then[index]))[:top]:
            weights.setdefault(names[index], (float(then[index]), float(now[index])))
    pairs = [{" & ".join(pair[:2]) for pair in m.family.pairs(m.tuning)} for m in (old, new)]
    return {
        "changes": new.spec.differences(old.spec),
        **{key: {"old": before[key], "new": after[key]} for key in ("version", "learned")},
        "unit": after["unit"],
        "weights": {name: {"old": a, "new": b} for name, (a, b) in weights.items() if a != b},
        "curves": {
            name: {"old": before["curves"][name], "new": points}
            for name, points in after["curves"].items()
            if before["curves"].get(name, points) != points
        },
        "pairs_gained": sorted(pairs[1] - pairs[0]),
        "pairs_lost": sorted(pairs[0] - pairs[1]),
    }


def _in_own_units(model: ModelState) -> Array:
    return model.loss.total_size(model.link) * model.feature_weights.astype(float)  # type: ignore[no-any-return]
