"""The linear family."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.features.layout import table_size
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import Block, WorkingBlock
from streamgrad.learners.family import AGE, ByBlock, Family, Learner
from streamgrad.learners.linear.calibration import BIAS, DOUBT
from streamgrad.learners.linear.carry_over import moved_entries, moved_tuning
from streamgrad.learners.linear.rates import group_table, merge_tuning, rates_by_kind
from streamgrad.learners.linear.tuning import (
    CALIBRATION,
    LOG_RATE,
    MEAN_WEIGHT,
    by_group,
    first_tuning,
)
from streamgrad.learners.linear.weights import BLOCK, COLUMNS, MAX_SQUARES, Weights

_SETTLED_LOG_RATE = -1.0


class LinearFamily(Family):
    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.blocks = (Block(BLOCK, table_size(spec), COLUMNS, spare=4),)

    def learner(
        self, learning: Learning, delay: Delay, blocks: Mapping[str, WorkingBlock], tuning: Array
    ) -> Learner:
        from streamgrad.learners.linear.learner import LinearLearner  # servers can do without it

        return LinearLearner(self.spec, learning, delay, blocks[BLOCK], tuning)

    def predictor(self, values: ByBlock, tuning: Array, precise: Array | None) -> Weights:
        fit = tuning[CALIBRATION].tolist()
        return Weights(
            values[BLOCK][:, 0] if precise is None else precise, 1 - fit[DOUBT], fit[BIAS]
        )

    def feature_weights(self, predictor: Weights) -> Array:
        weights = np.multiply(predictor.values, predictor.trust, dtype=float)
        weights[0] += predictor.bias
        return weights

    def first_tuning(self) -> Array:
        return first_tuning(self.spec)

    def merge_tuning(self, current: Array, before: Array, after: Array) -> Array:
        return merge_tuning(self._groups, current, before, after)

    @cached_property
    def _groups(self) -> Array:
        return group_table(self.spec, Learning())

    def carry_over(self, old: Family, entries: ByBlock, tuning: Array) -> tuple[ByBlock, Array]:
        return {BLOCK: moved_entries(old.spec, self.spec, entries[BLOCK])}, moved_tuning(
            old.spec, self.spec, tuning
        )

    def rates(self, learning: Learning, tuning: Array) -> dict[str, float]:
        return rates_by_kind(self.spec, learning, tuning)

    def fitted(
        self, indices: Array, weights: Array, squares: Array, rows: int, mean_weight: float
    ) -> tuple[ByBlock, Array]:
        """A batch fit's entries and tuning, as if it had learned online and could go on so."""
        entries, tuning = np.zeros(len(indices), self.blocks[0].types.entry), self.first_tuning()
        entries["index"], entries["values"][:, 0] = indices, weights
        entries["values"][:, 1] = np.clip(squares, 1e-6, MAX_SQUARES)
        tuning[AGE], tuning[MEAN_WEIGHT] = rows, mean_weight
        by_group(tuning)[LOG_RATE] = _SETTLED_LOG_RATE
        return {BLOCK: entries}, tuning
