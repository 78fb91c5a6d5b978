"""Drives the SGD kernel."""

from collections.abc import Callable, Sequence

import numpy as np

from streamgrad.config import Learning
from streamgrad.events.reasons import MAX_FEATURES
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.jit.simd import VECTOR_FLOATS
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import Learner
from streamgrad.learners.linear.first_rates import FEWEST_TO_CHOOSE_RATES, choose_first_rates
from streamgrad.learners.linear.method import Method
from streamgrad.learners.linear.rates import LOG_RATE, TOTALS, by_group, group_table
from streamgrad.learners.linear.sgd import DEFERRED, Workspace, finish_batch, learn_rows
from streamgrad.learners.losses.link import Link

_MAX_COST = 25.0  # of a trial of rates, in squared spreads: one wild label must not decide it


class LinearLearner(Learner):
    def __init__(self, spec: Spec, learning: Learning, block: WorkingBlock, tuning: Array) -> None:
        self._method = Method.of(learning)
        groups = group_table(spec, learning)
        self._work = Workspace(
            block,
            np.zeros(2, np.int64),
            tuning[:TOTALS],
            by_group(tuning),
            groups,
            np.zeros(4 * len(groups), np.float32),
            np.zeros(len(groups), np.float32),
            np.empty(0, np.uint32),
            np.empty(0, np.float32),
            *(np.zeros((MAX_FEATURES + VECTOR_FLOATS) * n, np.float32) for n in (4, 4, 2, 1)),
        )

    def learn(self, rows: Rows, link: Link) -> Array:
        self._make_room(int(rows.bounds[-1]))
        scored = np.empty((2, len(rows.status)))
        learn_rows(self._work, self._method, link, rows, scored)
        return scored

    @property
    def is_mid_step(self) -> bool:
        return bool(self._work.counts[DEFERRED])

    def finish_step(self) -> None:
        if self.is_mid_step:
            finish_batch(self._work)

    def warm_up(self, sample: Sequence[Rows], link: Link, start_over: Callable[[], object]) -> None:
        """From the first rates that give the sample the least cost."""

        def cost_from(log_rates: Array) -> float:
            start_over()
            self._work.state[LOG_RATE] += log_rates
            total = 0.0
            for rows in sample:
                costs = self.learn(rows._replace(status=rows.status.copy()), link)[1]
                total += np.nansum(np.minimum(costs, _MAX_COST * link.spread**2) * rows.weights)
            return total

        groups, events = self._work.groups, sum(len(rows.status) for rows in sample)
        chooses = self._method.tunes and events >= FEWEST_TO_CHOOSE_RATES
        cost_from(choose_first_rates(groups, cost_from) if chooses else np.zeros(len(groups)))

    def _make_room(self, features: int) -> None:
        work = self._work
        room = int(work.counts[DEFERRED]) + features
        if room > len(work.deferred_steps):
            self._work = work._replace(
                deferred_indices=np.resize(work.deferred_indices, 2 * room),
                deferred_steps=np.resize(work.deferred_steps, 2 * room),
            )
