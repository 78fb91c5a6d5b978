"""The running cost: sums over blocks of events, and each partition's latest events."""

from collections import deque
from typing import NamedTuple, Self

import numpy as np

from streamgrad.jit import Array, kernel
from streamgrad.learners.losses.base import Loss
from streamgrad.model.records import Costs

BLOCK_EVENTS = 1000
BLOCKS_KEPT = 1000
WINDOWS = (1000, 5000)
RECENT = np.dtype([("partition", "<i8"), ("cost", "<f8"), ("weight", "<f8")])
_RING_EVENTS = max(WINDOWS)
_RING_ENTRY = np.dtype([("order", "i8"), ("cost", "f8"), ("weight", "f8")])


class Sums(NamedTuple):
    """Weighted sums over some events. A cost is from before the event's own step, unless served.

    The `sample` is also scored by the published model. In the guard's `trial`, events are scored
    by the version that it trusts, and by the model of a delay ago.
    """

    events: float
    weight: float
    cost: float
    cost_squared: float
    label: float
    label_squared: float
    prediction: float
    sample_weight: float
    sample_cost: float
    served_cost: float = 0.0
    served_cost_squared: float = 0.0
    served_prediction: float = 0.0
    trial_weight: float = 0.0
    trusted_cost: float = 0.0
    rival_cost: float = 0.0
    constant_cost: float = 0.0  # only where the labels' sums cannot give it

    @classmethod
    def over(cls, blocks: Array) -> Self:
        return cls(*blocks.sum(axis=0).tolist())

    @classmethod
    def of_labels(cls, labels: Array, weights: Array) -> Self:
        with np.errstate(over="ignore", invalid="ignore"):
            sums = float(weights @ labels), float(weights @ labels**2)
        return cls(len(labels), float(weights.sum()), 0, 0, *sums, 0, 0, 0)

    def mean_cost(self) -> float | None:
        return self.cost / self.weight if self.weight else None

    def mean_served_cost(self) -> float | None:
        return self.served_cost / self.weight if self.weight else None

    def label_moments(self) -> tuple[float, float]:
        """The labels' mean and variance."""
        mean = self.label / self.weight
        return mean, max(self.label_squared / self.weight - mean * mean, 0.0)

    def baseline_cost(self, loss: Loss) -> float | None:
        """The cost of always predicting these events' own mean label, or the like."""
        if not self.weight:
            return None
        mean, variance = self.label_moments()
        cost = loss.constant_cost(mean, mean, variance)
        return self.constant_cost / self.weight if cost is None else cost


COLUMNS = len(Sums._fields)


def as_served(blocks: Array) -> Array:
    """Rows of `Sums` with the served costs and predictions in place of the others."""
    names = (
        f"served_{name}" if f"served_{name}" in Sums._fields else name for name in Sums._fields
    )
    return blocks[..., list(map(Sums._fields.index, names))]


class Scores(NamedTuple):
    """One entry an event. The published and the trusted model's costs are NaN where not taken.

    Of many classes, the labels and predictions are for the first.
    """

    owners: Array
    status: Array
    labels: Array
    weights: Array
    predictions: Array
    costs: Array
    served_predictions: Array
    served_costs: Array
    published_costs: Array
    trusted_costs: Array
    rival_costs: Array
    constant_costs: Array
    tables: Array  # of all predictions: from before each step, and served


class CostTally:
    """What a partial carries of its learned events' costs, kept up as they are learned."""

    def __init__(self, partitions: int) -> None:
        self._blocks = np.zeros((8, COLUMNS))
        self._learned = np.zeros(partitions, np.int64)
        self._rings = np.empty((partitions, _RING_EVENTS), _RING_ENTRY)
        self._events = 0

    def add(self, scores: Scores) -> None:
        self._events += len(scores.status)
        if (short := self._events // BLOCK_EVENTS + 1 - len(self._blocks)) > 0:
            self._blocks = np.vstack([self._blocks, np.zeros((short + len(self._blocks), COLUMNS))])
        _add_scores(scores, self._blocks, self._learned, self._rings)

    def as_record(self, owners: list[int]) -> Costs:
        """Partitions are numbered by their position in `owners`, which has all that learned."""
        rings = [self._rings[owner, : self._learned[owner]] for owner in owners]
        latest = np.concatenate([np.empty(0, _RING_ENTRY), *rings])
        recent = np.empty(len(latest), RECENT)
        recent["partition"] = np.repeat(np.arange(len(rings)), list(map(len, rings)))
        recent["cost"], recent["weight"] = latest["cost"], latest["weight"]
        in_order = recent[np.argsort(latest["order"], kind="stable")]
        return Costs(self._blocks[self._blocks[:, 0] > 0].tobytes(), in_order.tobytes())


def renumbered(costs: Costs, numbers: list[int]) -> Costs:
    """The same costs with partition i called `numbers[i]`."""
    recent = np.frombuffer(costs.recent, RECENT).copy()
    recent["partition"] = np.array(numbers, np.int64)[recent["partition"]]
    return Costs(costs.blocks, recent.tobytes())


class CostHistory:
    """Costs in the order in which they were added, in bounded memory."""

    def __init__(self) -> None:
        self.totals = np.zeros(COLUMNS)
        self._blocks: deque[Array] = deque(maxlen=BLOCKS_KEPT)
        self._recent = bytearray()
        self._compact_at_bytes = 0

    def add(self, costs: Costs) -> None:
        blocks = np.frombuffer(costs.blocks).reshape(-1, COLUMNS)
        self.totals = self.totals + blocks.sum(axis=0)
        for block in blocks:
            is_open = self._blocks and self._blocks[-1][0] < BLOCK_EVENTS
            self._blocks.append(self._blocks.pop() + block if is_open else block)
        self._recent += costs.recent
        if len(self._recent) > self._compact_at_bytes:
            self._recent = bytearray(self.recent().data)
            self._compact_at_bytes = 3 * len(self._recent) + (1 << 20)

    def blocks(self) -> Array:
        """Rows of `Sums`, oldest first, each but the last over 1,000 to 1,999 events."""
        return np.array(list(self._blocks)).reshape(-1, COLUMNS)

    def recent(self) -> Array:
        recent = np.frombuffer(bytes(self._recent), RECENT)
        owners, is_latest = recent["partition"].copy(), np.empty(len(recent), np.bool_)
        _mark_latest(owners, np.full(owners.max(initial=0) + 1, max(WINDOWS)), is_latest)
        return recent[is_latest]

    def as_record(self) -> Costs:
        return Costs(self.blocks().tobytes(), self.recent().tobytes())


def running_cost(recent: Array, window: int) -> float | None:
    """The weighted mean cost of the last `window` of these events."""
    last = recent[-window:]
    weight = last["weight"].sum()
    return float((last["cost"] * last["weight"]).sum() / weight) if weight else None


@kernel
def _mark_latest(owners: Array, wanted: Array, marks: Array) -> None:
    for event in range(len(owners) - 1, -1, -1):
        marks[event] = wanted[owners[event]] > 0
        wanted[owners[event]] -= 1


@kernel
def _add_scores(scores: Scores, blocks: Array, learned_by_owner: Array, rings: Array) -> None:
    learned = 0
    for count in learned_by_owner:
        learned += count
    for event in range(len(scores.status)):
        if scores.status[event]:
            continue
        weight, cost, label = scores.weights[event], scores.costs[event], scores.labels[event]
        sampled = not np.isnan(scores.published_costs[event])
        served, is_tried = scores.served_costs[event], scores.trusted_costs[event] < np.inf
        terms = (
            1.0,
            weight,
            weight * cost,
            weight * cost * cost,
            weight * label,
            weight * label * label,
            weight * scores.predictions[event],
            weight if sampled else 0.0,
            weight * scores.published_costs[event] if sampled else 0.0,
            weight * served,
            weight * served * served,
            weight * scores.served_predictions[event],
            weight if is_tried else 0.0,
            weight * scores.trusted_costs[event] if is_tried else 0.0,
            weight * scores.rival_costs[event] if is_tried else 0.0,
            weight * scores.constant_costs[event],
        )
        for column in range(COLUMNS):
            blocks[learned // BLOCK_EVENTS, column] += terms[column]
        owner = scores.owners[event]
        entry = rings[owner, learned_by_owner[owner] % _RING_EVENTS]
        entry["order"], entry["cost"], entry["weight"] = learned, cost, weight
        learned_by_owner[owner] += 1
        learned += 1
