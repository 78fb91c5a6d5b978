"""Names a model's strongest hashed weights, from events that use them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.naming import Namer
from streamgrad.jit import Array
from streamgrad.model.state import ModelState

NAMING_EVENTS = 20_000
NAMES_KEPT = 100


def name_strongest(
    model: ModelState,
    featurizer: Featurizer,
    samples: Iterable[Cells],
    count: int = NAMES_KEPT,
    weights: Array | None = None,
) -> dict[int, str]:
    """Name the hashed weights that move the predictions for these events furthest.

    Other `weights` may stand in for the model's.
    """
    best: dict[int, tuple[float, Cells, int, int]] = {}
    least, weights = 0.0, model.feature_weights if weights is None else weights
    has_name = np.array([kind != "value" for kind, _ in featurizer.layout.group_names])
    for cells in samples:
        first = 0
        for rows in featurizer.all_rows(cells, model.scaling, labelled=False):
            indices = rows.indices[: rows.bounds[-1]]
            strengths = np.abs(weights[indices] * rows.values[: len(indices)])
            strong = np.flatnonzero(
                (strengths > least)
                & (indices >= featurizer.layout.first_hashed)
                & has_name[rows.groups[: len(indices)]]
            )
            strong = strong[np.unique(indices[strong], return_index=True)[1]]
            for at in strong[np.argsort(-strengths[strong])[:count]].tolist():
                event = first + int(np.searchsorted(rows.bounds, at, side="right")) - 1
                best.setdefault(
                    int(indices[at]), (strengths[at], cells, event, int(rows.groups[at]))
                )
            best = dict(sorted(best.items(), key=lambda item: -item[1][0])[:count])
            least = min(found[0] for found in best.values()) if len(best) == count else 0.0
            first += len(rows.status)
    namer = Namer(featurizer, model.scaling)
    return {
        index: namer.name(cells, event, group, index)
        for index, (_, cells, event, group) in best.items()
    }
