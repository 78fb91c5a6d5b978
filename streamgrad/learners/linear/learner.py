"""Drives the SGD kernel."""

from collections.abc import Callable, Sequence

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.events.reasons import MAX_CLASSES, MAX_FEATURES
from streamgrad.features.rows import SPARE_FEATURES
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import AGE, ByBlock, Learner, Lesson
from streamgrad.learners.linear.first_rates import FEWEST_TO_CHOOSE_RATES, choose_first_rates
from streamgrad.learners.linear.history import History
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.rates import RETUNE_EVERY
from streamgrad.learners.linear.sgd import finish_batch, learn_rows, take_in_rows
from streamgrad.learners.linear.tuning import CALIBRATION, LOG_RATE, TOTALS, by_group
from streamgrad.learners.linear.weights import (
    BLOCK,
    LAST_USE,
    OLD_TRACE,
    OLD_WEIGHT,
    SLOT_FLOATS,
    TRACE,
    WEIGHT,
)
from streamgrad.learners.linear.workspace import DEFERRED, UNTUNED, Workspace
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Outcomes
from streamgrad.learners.losses.link import MULTICLASS, Link
from streamgrad.learners.scoring import settle

_NO_PARTS = np.empty((2, 0), np.float32)
_MAX_COST = 25.0  # of a trial of rates, in squared spreads: one wild label must not decide it


class LinearLearner(Learner):
    def __init__(
        self,
        spec: Spec,
        groups: Array,
        learning: Learning,
        delay: Delay,
        block: WorkingBlock,
        tuning: Array,
    ) -> None:
        self._method, self._delay, self._loss = Method.of(learning), delay, LOSSES[spec.loss]
        self._slots = block.floats.reshape(-1, int(SLOT_FLOATS))
        self._work = Workspace(
            block,
            History.empty(),
            np.zeros(3, np.int64),
            np.zeros(1),
            len(self._slots) - (1 << spec.bits),
            tuning[:TOTALS],
            tuning[CALIBRATION],
            by_group(tuning),
            groups,
            np.zeros(4 * len(groups), np.float32),
            np.zeros(len(groups), np.float32),
            np.zeros((2, MAX_CLASSES)),
            np.empty(0, np.uint32),
            np.empty(0, np.float32),
            *(np.zeros((MAX_FEATURES + SPARE_FEATURES) * n, np.float32) for n in (4, 4, 2, 1, 1)),
        )

    def learn(self, lesson: Lesson, link: Link, parts: Array = _NO_PARTS) -> Array:
        """`parts` may ask for what each feature adds to the two totals."""
        rows, clocks, outputs = lesson.rows, lesson.clocks, len(link.priors)
        self._make_room(int(rows.bounds[-1] - rows.bounds[0]) * outputs, len(clocks))
        scored = np.empty((2, outputs + 1, len(clocks)))
        own = rows._replace(indices=rows.indices.copy()) if link.loss == MULTICLASS else rows
        learn_rows(
            self._work, self._method, self._delay, link, own, rows.indices, clocks, scored, parts
        )
        return scored

    def take_in(self, changed: ByBlock, clock: float) -> None:
        if BLOCK in changed:
            self._make_room(len(changed[BLOCK]), 1)
            take_in_rows(self._work, changed[BLOCK], clock, self._method.tunes)

    def forget_past(self, reset: ByBlock) -> None:
        work, indices = self._work, reset[BLOCK]
        work.history.pass_all(work.block.floats)
        self._slots[indices, OLD_WEIGHT] = self._slots[indices, WEIGHT]
        self._slots[indices, OLD_TRACE] = self._slots[indices, TRACE]
        self._slots[indices, LAST_USE] = work.turnover[0]
        work.counts[UNTUNED] = work.totals[AGE] % RETUNE_EVERY
        work.history.then["age"], work.history.then["fit"] = work.totals[AGE], work.fit[:2]

    @property
    def is_mid_step(self) -> bool:
        return bool(self._work.counts[DEFERRED])

    def finish_step(self) -> None:
        if self.is_mid_step:
            self._make_room(0, 0)
            finish_batch(self._work)

    def start_for(
        self, sample: Sequence[Lesson], link: Link, start_over: Callable[[], None]
    ) -> None:
        """From the base rate, and from the first rates that give the sample the least cost."""
        outcomes = Outcomes.joined(Outcomes.of_rows(lesson.rows) for lesson in sample)
        is_new = self._method.tunes and outcomes.weights.any()
        first_total = self._loss.first_total(outcomes, link) if is_new else 0.0

        def start_from(log_rates: Array) -> None:
            start_over()
            work = self._work
            work.state[LOG_RATE] += log_rates
            if is_new and not work.totals[AGE]:
                self._slots[0, WEIGHT] = first_total

        def cost_from(log_rates: Array) -> float:
            start_from(log_rates)
            total = 0.0
            for lesson in map(Lesson.copied, sample):
                settle(link, lesson.rows, scored := self.learn(lesson, link)[0])
                costs = np.minimum(scored[-1], _MAX_COST * link.spread**2)
                total += np.nansum(costs * lesson.rows.weights)
            return total

        groups, chooses = (
            self._work.groups,
            self._method.tunes and len(outcomes.labels) >= FEWEST_TO_CHOOSE_RATES,
        )
        start_from(choose_first_rates(groups, cost_from) if chooses else np.zeros(len(groups)))

    def _make_room(self, features: int, steps: int) -> None:
        work, is_plain = self._work, self._method.is_plain
        deferred = 0 if is_plain else int(work.counts[DEFERRED]) + features
        if deferred > len(work.deferred_steps):
            work = work._replace(
                deferred_indices=np.resize(work.deferred_indices, 2 * deferred),
                deferred_steps=np.resize(work.deferred_steps, 2 * deferred),
            )
        history = work.history.with_room(work.block.floats, features + deferred, steps)
        self._work = work if history is work.history else work._replace(history=history)
