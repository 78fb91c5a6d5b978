"""Which of some models has the lowest cost on the same events."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamgrad.errors import ConfigError
from streamgrad.events.stream import EventStream
from streamgrad.features.spec import Spec
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.jit import Array
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.scoring import score
from streamgrad.model.state import ModelState
from streamgrad.reports.intervals import PairedCosts
from streamgrad.serving.stream_scorer import StreamScorer

BETTER, WORSE, TOO_EARLY = VERDICTS = ("better", "worse", "too early")
MAX_MODELS = 10

_ERROR_RATE = 0.05  # for all challengers together
_SLIGHT = 0.005  # of the cost; two runs of one config may differ by that much
_FEWEST_RARE_LABELS = 30  # with fewer, the lowest prediction always seems the best


class EventCosts(NamedTuple):
    """The cost is NaN where an event is no example, or cannot be read."""

    costs: Array
    predictions: Array  # of many classes, the first one's
    labels: Array
    weights: Array


def event_costs(model: ModelState, stream: EventStream, logs: bool = True) -> EventCosts:
    parts, predictor, link = [np.empty((4, 0))], model.predictor, model.link
    for rows in StreamScorer(model, logs).rows(stream, labelled=True):
        scored = score(predictor, link, rows)
        parts.append(np.array([scored[-1], scored[0], rows.labels, rows.weights]))
    return EventCosts(*np.hstack(parts))


def require_same_task(specs: Mapping[str, Spec]) -> None:
    (first_name, first), *others = specs.items()
    if len(specs) > MAX_MODELS:
        raise ConfigError(f"there are {len(specs)} models; the limit is {MAX_MODELS}")
    for name, spec in others:
        of_task = ("label.", "model.loss", "model.quantile")
        if found := [text for text in spec.differences(first) if text.startswith(of_task)]:
            raise ConfigError(f'"{name}" has another task than "{first_name}": {"; ".join(found)}')


class Comparison:
    """The first model is the live one, and each other is held against it."""

    def __init__(self, specs: Mapping[str, Spec]) -> None:
        require_same_task(specs)
        self._live, *others = specs
        self._loss = LOSSES[specs[self._live].loss]
        self._pairs = {name: PairedCosts(_ERROR_RATE / len(others)) for name in others}
        self._unscored = dict.fromkeys(specs, 0)
        self._nonzero_labels = self._events = 0

    def add_stream(
        self, models: Mapping[str, ModelState], stream: EventStream, chosen: Array | None = None
    ) -> None:
        """With `chosen`, the other events only fill the windows."""
        for model in models.values():
            stream = in_event_order(stream, model.spec)
        found = [event_costs(models[name], stream, chosen is None) for name in self._unscored]
        costs = np.array([own.costs for own in found])
        self.add(costs if chosen is None else np.where(chosen, costs, np.nan), *found[0][2:])

    def add(self, costs: Array, labels: Array, weights: Array) -> None:
        """`costs` has a row for each model. Only the events that all could score count."""
        is_scored = np.isfinite(costs)
        for name, missed in zip(self._unscored, ~is_scored & is_scored.any(axis=0), strict=True):
            self._unscored[name] += int(missed.sum())
        shared = is_scored.all(axis=0)
        live, *others = costs[:, shared]
        for pair, other in zip(self._pairs.values(), others, strict=True):
            pair.add(live, other, weights[shared])
        self._events += len(live)
        self._nonzero_labels += int(np.count_nonzero(labels[shared]))

    def report(self) -> dict[str, Any]:
        challengers = {name: self._judge(pair) for name, pair in self._pairs.items()}
        winners = [name for name, found in challengers.items() if found["verdict"] == BETTER]
        holds = all(found["verdict"] == WORSE for found in challengers.values())
        means = next(iter(self._pairs.values())).means()
        return {
            "live": self._live,
            "events": self._events,
            "loss_name": self._loss.title,
            "loss": means and means[0],
            "challengers": challengers,
            "unscored": dict(self._unscored),
            "better": min(
                winners,
                key=lambda name: challengers[name]["loss"],
                default=self._live if holds else None,
            ),
        }

    def _judge(self, pair: PairedCosts) -> dict[str, Any]:
        found: dict[str, Any] = dict.fromkeys(("loss", "difference", "low", "high"))
        if (means := pair.means()) is None:
            return found | {"verdict": TOO_EARLY}
        (base, gap), radius, rare = means, pair.radius(), self._nonzero_labels
        found |= {"loss": base + gap, "difference": gap}
        rare = min(rare, self._events - rare) if self._loss.has_rates else rare
        if radius is None or not radius < np.inf or rare < _FEWEST_RARE_LABELS:
            return found | {"verdict": TOO_EARLY}
        is_clear = abs(gap) - radius > _SLIGHT * abs(base)
        verdict = (BETTER if gap < 0 else WORSE) if is_clear else TOO_EARLY
        return found | {"low": gap - radius, "high": gap + radius, "verdict": verdict}
