"""A family of two blocks, which shows that nothing outside a family knows its layout.

A feature's weight is the sum of a row in each block, and plain SGD moves both halves.
"""

from typing import NamedTuple

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.layout import table_size
from streamgrad.jit import implements, kernel, signed
from streamgrad.learners.blocks import LEAST_GAIN, Block, Column, note_touch
from streamgrad.learners.family import AGE, Family, Learner
from streamgrad.learners.losses.link import SQUARED, Link
from streamgrad.learners.scoring import fill_totals, score

RATE = 0.02


class Halves(NamedTuple):
    left: np.ndarray
    right: np.ndarray


@implements(fill_totals, Halves)
def _totals(predictor, rows, chosen, scored):
    for row in chosen:
        scored[0, row] = 0.0
        for at in range(rows.bounds[row], rows.bounds[row + 1]):
            weight = (
                np.float64(predictor.left[rows.indices[at], 0])
                + predictor.right[rows.indices[at], 0]
            )
            scored[0, row] += weight * rows.values[at]


@kernel
def _step(block, width, rows, row, step, gain):
    for at in range(rows.bounds[row], rows.bounds[row + 1]):
        start = signed(rows.indices[at]) * width
        block.touches[0] = note_touch(
            block, block.touches[0], rows.indices[at], block.floats[start]
        )
        block.floats[start] += LEAST_GAIN + gain * rows.values[at] ** 2
        block.floats[start + 1] += step * rows.values[at]
        for column in range(2, width):
            block.floats[start + column] += 1


class ToyLearner(Learner):
    def __init__(self, rate, blocks, tuning):
        self._rate, self._blocks, self._tuning = rate, (blocks["left"], blocks["right"]), tuning
        self._tables = [block.rows for block in self._blocks]

    def learn(self, lesson, link):
        rows = lesson.rows
        totals, unlinked = np.zeros((2, 2, len(rows.status))), Link(SQUARED, np.zeros(1))
        halves = Halves(*(table[:, 1:] for table in self._tables))
        for row in np.flatnonzero(rows.status == OK):
            totals[:, 0, row], said = (
                score(halves, by, rows.part(row, row + 1))[0, 0] for by in (unlinked, link)
            )
            size = (rows.values[rows.bounds[row] : rows.bounds[row + 1]] ** 2).sum()
            rate = self._rate / (1 + self._rate * size)
            step = rate * (rows.labels[row] - said) / link.spread / 2
            for block, table in zip(self._blocks, self._tables, strict=True):
                _step(block, table.shape[1], rows, row, step, rate / 4)
            self._tuning[AGE] += 1
        return totals  # it keeps no past, so it knows no delay


class ToyFamily(Family):
    def __init__(self, spec):
        super().__init__(spec)
        uses = Column("uses", width=2, adds_up_to=1e6)
        self.blocks = (
            Block("left", table_size(spec), (Column("half"),)),
            Block("right", table_size(spec), (Column("half"), uses)),
        )

    def learner(self, learning, delay, blocks, tuning):
        return ToyLearner(learning.rate or RATE, blocks, tuning)

    def predictor(self, values, tuning, precise):
        return Halves(values["left"][:, :1], values["right"][:, :1])

    def feature_weights(self, predictor):
        return predictor.left[:, 0].astype(float) + predictor.right[:, 0]
