"""Why the loss moved.

The live model soon adapts to a change, and hides it. So a model of the same kind learns the
earliest events and is frozen; from the change on, its cost stays up.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.stream import EventStream
from streamgrad.features.stages import staged
from streamgrad.jit import Array
from streamgrad.model.costs import Sums
from streamgrad.model.state import ModelState
from streamgrad.reports.causes import find_causes, step_up
from streamgrad.reports.columns import read_columns
from streamgrad.reports.comparison import event_costs
from streamgrad.training.online.rounds import Rounds

FEWEST_EVENTS = 3000
_MAX_FIELDS = 300
_CLEAR = 4.0  # times the usual step from one block's cost to the next
_BLOCKS_BEFORE, _BLOCKS_AFTER = 20, 3


def events_since_rise(blocks: Array) -> int | None:
    """How many learned events ago the served cost rose most clearly, if it has."""
    served, weights = (blocks[:, Sums._fields.index(name)] for name in ("served_cost", "weight"))
    costs = served / np.fmax(weights, 1e-300)
    noise = np.median(np.abs(np.diff(costs))) if len(costs) > 5 else 0.0
    found: tuple[float, int | None] = _CLEAR, None
    for at in range(5, len(costs) if noise else 0):
        before, after = costs[max(at - _BLOCKS_BEFORE, 0) : at], costs[at : at + _BLOCKS_AFTER]
        clarity = (after.mean() - np.median(before)) * np.sqrt(len(after)) / noise
        if clarity > found[0] and blocks[at:, 0].sum() >= 300:
            found = clarity, int(blocks[at:, 0].sum())
    return found[1]


def diagnose(config: Config, stream: EventStream, earlier: int) -> dict[str, Any]:
    """About the first `earlier` events are from before the change."""
    learned = earlier * 2 // 3
    model = _frozen_after(config, stream, learned)
    scored = event_costs(model, stream, logs=False)
    events = np.flatnonzero(np.isfinite(scored.costs))
    costs, predictions, labels, weights = (values[events] for values in scored)
    unseen, guess = np.searchsorted(events, [learned, earlier]).tolist()
    if min(guess - unseen, len(events) - guess) < 100:
        raise DataError("too few of the latest events are examples; `rejects` may say why")
    # So that one wild label is not taken for a change.
    limited = np.fmin(costs, np.quantile(costs[unseen:], 0.999))
    step = step_up(limited[unseen:])
    split = guess if step is None else unseen + step
    limited[:unseen] = np.nan
    fields = [name for name in model.spec.inputs if name not in model.spec.features.text]
    columns = read_columns(stream, [*fields, *model.spec.features.text][:_MAX_FIELDS], model.spec)
    has_level = not model.spec.has_classes

    def figures(part: slice) -> dict[str, Any]:
        loss, predicted, observed = (
            float(np.average(values[part], weights=weights[part]))
            for values in (costs, predictions, labels)
        )
        levels = {"predicted": predicted, "observed": observed}
        return {"events": len(costs[part]), "loss": loss} | (levels if has_level else {})

    by_field = {name: column.only(events) for name, column in columns.items()}
    return {
        "has_risen": step is not None,
        "earlier": figures(slice(unseen, split)),
        "recent": figures(slice(split, None)),
        "causes": find_causes(by_field, limited, weights, split),
    }


def _frozen_after(config: Config, stream: EventStream, count: int) -> ModelState:
    """Its windows are empty, so that they fill alike when it scores the stream."""
    rounds = Rounds(replace(config, model=replace(config.model, start_from=None)), 1)
    for events in staged(stream, rounds.model.spec, True):
        if rounds.events >= count:
            break
        rounds.learn(events.part(0, min(len(events.rows), count - rounds.events)))
    return rounds.finish()
