"""A worker's own copy of the weights, which runs ahead of the published model between syncs."""

import numpy as np

from streamgrad.config import Learning
from streamgrad.events.reasons import MAX_FEATURES
from streamgrad.features.rows import Rows
from streamgrad.jit import Array, inlined, kernel, prefetch
from streamgrad.jit.simd import VECTOR_FLOATS
from streamgrad.learners.linear.first_rates import FEWEST_TO_CHOOSE_RATES, choose_first_rates
from streamgrad.learners.linear.rates import AGE, LOG_RATE, TOTALS, by_group, group_table
from streamgrad.learners.linear.sgd import (
    DEFERRED,
    GAIN,
    SLOT_FLOATS,
    SQUARES,
    TOUCHED,
    TRACE,
    WEIGHT,
    Learner,
    Method,
    finish_batch,
    learn_rows,
)
from streamgrad.learners.losses import Link, score
from streamgrad.model.merge import CHANGE
from streamgrad.model.parameters import LOOK_AHEAD
from streamgrad.model.state import ModelState

SAMPLE_EVERY = 50  # events, for the published model's own cost
_MAX_COST = 25.0  # in a race, in squared spreads: one wild label must not decide it


class Replica:
    def __init__(self, learning: Learning, model: ModelState) -> None:
        self._method = Method.of(learning)
        self.tuning = np.frombuffer(model.head.tuning).copy()
        groups = group_table(model.spec, learning)
        self._learner = Learner(
            np.empty(0, np.float32),
            np.empty(len(model.weights) + 1, np.uint32),
            np.zeros(3, np.int64),
            self.tuning[:TOTALS],
            by_group(self.tuning),
            groups,
            np.zeros(4 * len(groups), np.float32),
            np.zeros(len(groups), np.float32),
            np.empty(0, np.uint32),
            np.empty(0, np.float32),
            *(
                np.zeros((MAX_FEATURES + VECTOR_FLOATS) * width, np.float32)
                for width in (4, 4, 2, 1)
            ),
        )
        self.follow(model, None)

    def follow(self, model: ModelState, changed: Array | None) -> None:
        self._model = model
        if changed is None:
            slots = np.zeros(len(model.weights) * int(SLOT_FLOATS), np.float32)
            self._learner, changed = self._learner._replace(slots=slots), model.weights.entries()
        _copy_entries(changed, self._learner.slots)

    def begin(self) -> int:
        """Start from the model's tuning, and give its age in events."""
        self.tuning[:] = np.frombuffer(self._model.head.tuning)
        return int(self.tuning[AGE])

    def learn(self, rows: Rows, scaling: Array) -> tuple[Array, Array, Array]:
        """Each row's prediction and cost, and for a sample the published model's cost."""
        link, unsampled = Link.of(self._model.spec, scaling), -int(self.tuning[AGE]) % SAMPLE_EVERY
        scored = self._learn(rows, link)
        published = score(self._model.weights.values, link, rows, unsampled, SAMPLE_EVERY)
        return scored[0], scored[1], published[1]

    def relearn(self, sample: list[Rows], scaling: Array) -> None:
        """Start over and learn the sample, from the first rates that give it the least cost."""
        link = Link.of(self._model.spec, scaling)

        def cost_from(log_rates: Array) -> float:
            self.take_changes()
            self.begin()
            self._learner.state[LOG_RATE] += log_rates
            total = 0.0
            for rows in sample:
                costs = self._learn(rows._replace(status=rows.status.copy()), link)[1]
                total += np.nansum(np.minimum(costs, _MAX_COST * link.spread**2) * rows.weights)
            return total

        groups = self._learner.groups
        races = (
            self._method.tunes
            and sum(len(rows.status) for rows in sample) >= FEWEST_TO_CHOOSE_RATES
        )
        cost_from(choose_first_rates(groups, cost_from) if races else np.zeros(len(groups)))

    def touches_over(self, weights: int) -> bool:
        """Whether so many weights have changed; never within a mini-batch, lest a sync cut it."""
        counts = self._learner.counts
        return bool(counts[TOUCHED] > weights and not counts[DEFERRED])

    def take_changes(self) -> Array:
        """What was learned since the last call. The replica equals the model again."""
        learner = self._learner
        if learner.counts[DEFERRED]:
            finish_batch(learner)
        changes = np.empty(learner.counts[TOUCHED], CHANGE)
        _take_changes(learner.slots, learner.touched, self._model.weights.slots, changes)
        learner.counts[TOUCHED] = 0
        return changes

    def _learn(self, rows: Rows, link: Link) -> Array:
        self._make_room(int(rows.bounds[-1]))
        scored = np.empty((2, len(rows.status)))
        learn_rows(self._learner, self._method, link, rows, scored)
        return scored

    def _make_room(self, features: int) -> None:
        learner = self._learner
        room = int(learner.counts[DEFERRED]) + features
        if room > len(learner.deferred_steps):
            self._learner = learner._replace(
                deferred_indices=np.resize(learner.deferred_indices, 2 * room),
                deferred_steps=np.resize(learner.deferred_steps, 2 * room),
            )


@inlined
def _copy_slot(published: Array, at: int, slots: Array, index: int) -> None:
    state, slot = published[at], index * SLOT_FLOATS
    slots[slot + WEIGHT], slots[slot + SQUARES] = state["weight"], state["squares"]
    slots[slot + GAIN], slots[slot + TRACE] = 0, state["trace"]


@kernel
def _copy_entries(entries: Array, slots: Array) -> None:
    for at in range(len(entries)):
        prefetch(slots, entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"] * SLOT_FLOATS)
        _copy_slot(entries, at, slots, entries[at]["index"])


@kernel
def _take_changes(slots: Array, touched: Array, published: Array, changes: Array) -> None:
    for at in range(len(changes)):
        ahead = touched[min(at + LOOK_AHEAD, len(changes) - 1)]
        prefetch(slots, ahead * SLOT_FLOATS)
        prefetch(published, ahead)
        index, change = touched[at], changes[at]
        before, slot = published[index], index * SLOT_FLOATS
        change["index"], change["gain_before"] = index, before["gain"]
        change["weight_before"], change["squares_before"] = before["weight"], before["squares"]
        change["weight"], change["squares"] = slots[slot + WEIGHT], slots[slot + SQUARES]
        change["gain"], change["trace"] = slots[slot + GAIN], slots[slot + TRACE]
        change["trace_before"] = before["trace"]
        _copy_slot(published, index, slots, index)
