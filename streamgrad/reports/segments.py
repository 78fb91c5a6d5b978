"""Loss and calibration by the value of a field."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgrad.errors import ConfigError, listed
from streamgrad.events.stream import EventStream
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.learners.losses.base import Loss
from streamgrad.model.state import ModelState
from streamgrad.reports.columns import Column, read_columns
from streamgrad.reports.comparison import EventCosts, event_costs


def segments_of(
    model: ModelState, stream: EventStream, fields: Sequence[str]
) -> dict[str, list[dict[str, Any]]]:
    for name in sorted({*fields} & {*model.spec.derived, *model.spec.windows}):
        sources = listed(model.spec.computed.raw([name]))
        raise ConfigError(f'"{name}" is computed; take a field of the events, such as {sources}')
    stream = in_event_order(stream, model.spec)
    columns = read_columns(stream, list(dict.fromkeys(fields)), model.spec)
    scored = event_costs(model, stream, logs=False)
    return {name: _by_segment(model.loss, scored, column) for name, column in columns.items()}


def _by_segment(loss: Loss, scored: EventCosts, column: Column) -> list[dict[str, Any]]:
    """Of many classes, `predicted` and `observed` are null."""
    usable = np.flatnonzero(np.isfinite(scored.costs))
    numbers, names = column.only(usable).segments()
    costs, predictions, labels, weights = (values[usable] for values in scored)
    rows, weight, cost, predicted, observed = (
        np.bincount(numbers, terms, len(names)).tolist()
        for terms in (None, weights, weights * costs, weights * predictions, weights * labels)
    )
    has_level, whole = loss.is_binary or not loss.has_rates, sum(cost)
    return [
        {
            "value": name,
            "rows": rows[at],
            "loss": cost[at] / weight[at],
            "share_of_loss": cost[at] / whole if whole else 0.0,
            "predicted": predicted[at] / weight[at] if has_level else None,
            "observed": observed[at] / weight[at] if has_level else None,
        }
        for at, name in enumerate(names)
        if weight[at]
    ]
