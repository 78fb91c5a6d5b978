"""Drives the network's learning.

The linear model learns each event at once. The network waits for a *round* of events, and then
takes steps over those and over some from its memory. So it is the same throughout a round.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.events.reasons import MAX_CLASSES, MAX_FEATURES, OK
from streamgrad.features.rows import SPARE_FEATURES
from streamgrad.jit import Array
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import AGE, ByBlock, Learner, Lesson
from streamgrad.learners.linear.family import LinearFamily
from streamgrad.learners.linear.tuning import (
    ERROR_LIMIT,
    LOG_RATE,
    MEAN_MISS,
    MEAN_WEIGHT,
    by_group,
)
from streamgrad.learners.losses.link import Link
from streamgrad.learners.network.layers import BATCH, Gradients
from streamgrad.learners.network.memory import Memory, remember
from streamgrad.learners.network.mixing import mix_in, noise_share
from streamgrad.learners.network.pair_search import find_pairs
from streamgrad.learners.network.pairs import MAX_PAIRS, Pairs, with_pairs
from streamgrad.learners.network.past import Past
from streamgrad.learners.network.predictor import Network, network_totals
from streamgrad.learners.network.shape import (
    AVERAGE,
    DENSE,
    EMBEDDINGS,
    TILE,
    VELOCITY,
    WEIGHTS,
    Matrix,
    Shape,
    aligned_zeros,
)
from streamgrad.learners.network.shifts import WINDOW_EVENTS, Shifts
from streamgrad.learners.network.steps import USE, Round, Workshop, count_uses, take_steps
from streamgrad.learners.network.tuning import (
    LIFT,
    SEARCHED_AT,
    SHARE,
    SHIFTED_AT,
    STEPS,
    SUMS,
    WANTED_LIFT,
    add_pair,
    fitted_share,
    memory_events,
    mix_of,
    pairs_in,
    split_tuning,
)

_ROUNDS_AN_AGE = 64
FEWEST_ROUND_EVENTS, _MOST_ROUND_EVENTS = 32, 1024
_MOST_REHEARSALS = 20.0  # for each new event
_LEAST_SIGNAL = 0.1  # or it might never find any
_AVERAGED_SHARE, _MOST_AVERAGED_STEPS = 0.25, 3000
_REHEARSES_FULLY_UNTIL = 2_000_000  # an age, times the count of fields
_FULL_MEMORY = 2000  # events; fewer would be learned by heart
_MOST_MOMENTUM = 0.9
_FIRST_SEARCH, _SEARCH_EVERY = 2000, 1_000_000
_NEW_PAIR_LOG_RATE = 0.5


class NetworkLearner(Learner):
    def __init__(
        self,
        linear: LinearFamily,
        shape: Shape,
        learning: Learning,
        delay: Delay,
        blocks: Mapping[str, WorkingBlock],
        tuning: Array,
    ) -> None:
        self._delay, self._bits = delay, linear.spec.bits
        self._kinds = [kind for kind, _ in linear.group_names]
        self._totals, self._own = split_tuning(tuning)
        self._linear = linear.learner(learning, delay, blocks, self._totals)
        embeddings, dense = blocks[EMBEDDINGS], blocks[DENSE]
        self._work = Workshop(
            shape,
            embeddings,
            dense,
            aligned_zeros(BATCH * shape.activations),
            Gradients.for_shape(shape),
            np.zeros(MAX_CLASSES),
            np.empty(BATCH * (MAX_FEATURES + SPARE_FEATURES), USE),
            np.zeros(len(embeddings.touched) + 1, np.uint32),
        )
        tables = (
            Matrix(embeddings.floats, embeddings.stride),
            Matrix(dense.floats, dense.stride, AVERAGE),
        )
        self._present = Network(shape, *tables)
        self._past, self._memory = Past(shape, embeddings, dense), Memory.empty()
        self._waiting = self._rounds = 0
        self._was_busy = False  # whether the last partial had a round

    def learn(self, lesson: Lesson, link: Link) -> Array:
        rows, start = lesson.rows, 0
        scored, usable = (
            np.empty((2, len(link.priors) + 1, len(rows.status))),
            np.cumsum(rows.status == OK),
        )
        while start < len(rows.status):
            missing = max(self._round_events(lesson.workers) - self._waiting, 1) + (
                usable[start - 1] if start else 0
            )
            stop = min(int(usable.searchsorted(missing)) + 1, len(usable))
            part = Lesson(rows.part(start, stop), lesson.clocks[start:stop], lesson.workers)
            scored[:, :, start:stop], start = self._learn_part(part, link), stop
            if self._waiting >= self._round_events(lesson.workers):
                self._end_round(part, link)
        return scored

    @property
    def is_mid_step(self) -> bool:
        return self._linear.is_mid_step

    def finish_step(self) -> None:
        self._linear.finish_step()
        self._was_busy = bool(self._work.dense.touches[0])

    def take_in(self, changed: ByBlock, clock: float) -> None:
        self._linear.take_in(changed, clock)
        if DENSE in changed:
            self._past.note(
                clock, changed.get(EMBEDDINGS, np.empty(0, np.uint32)), mix_of(self._own)
            )

    def forget_past(self, reset: ByBlock) -> None:
        """Events that are undone will come again, and must then be new."""
        self._linear.forget_past(reset)
        self._past.pass_all()
        self._past.note(0.0, reset.get(EMBEDDINGS, np.empty(0, np.uint32)), mix_of(self._own))
        self._past.pass_all()
        self._shifts = Shifts()
        self._memory.cursors[:], self._waiting, self._round_began = 0, 0, self._totals.copy()

    def start_for(
        self, sample: Sequence[Lesson], link: Link, start_over: Callable[[], None]
    ) -> None:
        self._linear.start_for(sample, link, start_over)

    @property
    def _since_shift(self) -> float:
        return max(float(self._totals[AGE] - self._own[SHIFTED_AT]), 1.0)

    def _round_events(self, workers: float) -> int:
        events = min(
            (self._totals[AGE] - self._waiting) / _ROUNDS_AN_AGE / workers, _MOST_ROUND_EVENTS
        )
        return max(int(events) // BATCH * BATCH, FEWEST_ROUND_EVENTS * (1 + (workers == 1)))

    def _learn_part(self, lesson: Lesson, link: Link) -> Array:
        """Of at most what the round lacks."""
        work, own, count = self._work, self._own, len(lesson.clocks)
        rows = with_pairs(Pairs.of(work.shape, self._bits, pairs_in(own)), lesson.rows)
        age = self._totals[AGE]
        parts = np.zeros((2, len(rows.indices)), np.float32)
        scored = self._linear.learn(lesson._replace(rows=rows), link, parts)
        totals, old_mixes, is_usable = (
            np.empty_like(scored),
            np.empty((count, 2)),
            rows.status == OK,
        )
        if own[SHARE]:
            network_totals(self._present, work.activations, rows, parts[0], 0, count, totals[0])
        else:
            totals[0] = 0
        delays = np.full(count, self._delay.amount)
        if self._delay.is_usual:
            delays = np.minimum(delays, (age + np.cumsum(is_usable) - 1) / 4)
        for start, stop in self._past.stretches(lesson.clocks, delays):
            network_totals(
                self._past.network, work.activations, rows, parts[1], start, stop, totals[1]
            )
            old_mixes[start:stop] = self._past.network.mix
        weights, residuals = (
            np.minimum(rows.weights / max(self._round_began[MEAN_WEIGHT], 1e-30), 1e3),
            np.empty((2, count)),
        )
        link = link._replace(miss=float(self._round_began[MEAN_MISS]))
        cost = mix_in(
            own, link, rows, weights, scored, totals, old_mixes, work.predictions, residuals
        )
        remember(self._memory, rows, parts[1], weights, residuals)
        self._shifts.add(cost, learned := int(is_usable.sum()))
        self._waiting += learned
        return scored

    def _end_round(self, lesson: Lesson, link: Link) -> None:
        work, own, age = self._work, self._own, self._totals[AGE]
        if not own[STEPS]:
            work.dense.rows[:, WEIGHTS : WEIGHTS + 2 * TILE] = np.tile(
                work.shape.first_weights(), 2
            )
        if self._shifts.has_shifted():
            self._memory.keep_latest(max(self._waiting, WINDOW_EVENTS // 2))
            own[SHIFTED_AT], own[SUMS] = age, own[SUMS] * WINDOW_EVENTS / memory_events(age)
        with self._momentum(lesson.workers):
            self._take_steps(link, lesson.workers)
        own[SUMS] *= 1 - self._waiting / memory_events(age)
        own[SHARE], own[LIFT] = fitted_share(own), own[WANTED_LIFT]
        self._waiting, self._round_began = 0, self._totals.copy()
        self._past.note(
            lesson.clocks[-1], work.changed[1 : work.changed[0] + 1].copy(), mix_of(own)
        )
        searched = own[SEARCHED_AT] - own[SHIFTED_AT]
        if self._since_shift >= max(min(2 * searched, searched + _SEARCH_EVERY), _FIRST_SEARCH):
            self._search_pairs()

    def _take_steps(self, link: Link, workers: float) -> None:
        work, own, memory = self._work, self._own, self._memory
        new, held = memory.held[-self._waiting :], memory.held
        random = np.random.default_rng([int(self._totals[AGE]), held.stop])
        count = -(-round(len(new) * (1 + self._rehearsals(workers))) // BATCH) * BATCH
        old = random.integers(held.start, held.stop, count - len(new))
        order = random.permutation(np.append(np.arange(new.start, new.stop), old))
        self._rounds, work.changed[0] = self._rounds % (1 << 23) + 1, 0
        steps = min(own[STEPS], self._since_shift * count / len(new) / BATCH)
        averaged = min(_AVERAGED_SHARE * steps, _MOST_AVERAGED_STEPS) / workers
        turn = Round(own[STEPS], float(self._rounds), 2 * self._totals[ERROR_LIMIT], averaged)
        count_uses(work, memory, new.start, turn.stamp)
        take_steps(work, turn, link, memory, order)
        own[STEPS] += count // BATCH

    @contextmanager
    def _momentum(self, workers: float) -> Iterator[None]:
        """Workers' dense layers are averaged, which leaves the model only one worker's progress.
        So while they learn side by side, each partial starts with part of the last one's move.
        """
        dense = self._work.dense
        weights, velocities = (dense.rows[:, at : at + TILE] for at in (WEIGHTS, VELOCITY))
        if workers > 1 and not dense.touches[0]:
            self._first_weights = weights.copy()
            weights += self._was_busy * min(1 - 1 / workers, _MOST_MOMENTUM) * velocities
        yield
        if workers > 1:
            velocities[:] = weights - self._first_weights

    def _rehearsals(self, workers: float) -> float:
        """The more of the labels is noise, the sooner rehearsal learns that by heart."""
        youth = min(
            _REHEARSES_FULLY_UNTIL / max(self._work.shape.fields, 12) / self._since_shift, 1.0
        )
        fullness = min(len(self._memory.held) * workers / _FULL_MEMORY, 1.0)
        signal = max((1 - noise_share(self._own)) ** 1.5, _LEAST_SIGNAL)
        return float(_MOST_REHEARSALS * signal * youth * fullness * workers**0.25)

    def _search_pairs(self) -> None:
        own = self._own
        if len(self._memory.held) < _FIRST_SEARCH / 2:
            return
        own[SEARCHED_AT] = self._totals[AGE]
        if len(pairs_in(own)) == MAX_PAIRS:
            return
        for pair in find_pairs(self._memory, self._kinds, pairs_in(own)):
            if add_pair(own, pair):
                by_group(self._totals)[LOG_RATE, len(pairs_in(own)) - 1 - MAX_PAIRS] = (
                    _NEW_PAIR_LOG_RATE
                )
