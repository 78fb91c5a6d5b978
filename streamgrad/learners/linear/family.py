"""The linear family."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.errors import ConfigError
from streamgrad.features.layout import Layout, table_size
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import Block, WorkingBlock
from streamgrad.learners.family import AGE, ByBlock, Family
from streamgrad.learners.linear.calibration import BIAS, DOUBT
from streamgrad.learners.linear.carry_over import GroupNames, moved_entries, moved_tuning
from streamgrad.learners.linear.rates import group_table, merge_tuning, rates_by_kind
from streamgrad.learners.linear.tuning import (
    CALIBRATION,
    LOG_RATE,
    MEAN_WEIGHT,
    by_group,
    first_tuning,
)
from streamgrad.learners.linear.weights import BLOCK, COLUMNS, MAX_SQUARES, Weights

if TYPE_CHECKING:
    from streamgrad.learners.linear.learner import LinearLearner

_SETTLED_LOG_RATE = -1.0


class LinearFamily(Family):
    def __init__(self, spec: Spec, more_groups: GroupNames = ()) -> None:
        super().__init__(spec)
        self.blocks = (Block(BLOCK, table_size(spec), COLUMNS, spare=4),)
        self.first_hashed = table_size(spec) - (1 << spec.bits)
        self._more_groups = more_groups

    @cached_property
    def group_names(self) -> GroupNames:
        return [*Layout(self.spec).group_names, *self._more_groups]

    def learner(
        self, learning: Learning, delay: Delay, blocks: Mapping[str, WorkingBlock], tuning: Array
    ) -> "LinearLearner":
        from streamgrad.learners.linear.learner import LinearLearner  # servers can do without it

        groups = group_table(self.spec, self._kinds, learning)
        return LinearLearner(self.spec, groups, learning, delay, blocks[BLOCK], tuning)

    def evidence(self, values: ByBlock) -> Array:
        return values[BLOCK][:, 1]

    def predictor(self, values: ByBlock, tuning: Array, precise: Array | None) -> Weights:
        fit, weights = (
            tuning[CALIBRATION].tolist(),
            values[BLOCK][:, 0] if precise is None else precise,
        )
        return Weights(weights, self.first_hashed, 1 - fit[DOUBT], fit[BIAS])

    def feature_weights(self, predictor: Weights) -> Array:
        weights = np.multiply(predictor.values, predictor.trust, dtype=float)
        weights[0] += predictor.bias
        return weights

    def first_tuning(self) -> Array:
        return first_tuning(len(self.group_names))

    def merge_tuning(self, current: Array, before: Array, after: Array) -> Array:
        return merge_tuning(self._groups, current, before, after)

    @cached_property
    def _groups(self) -> Array:
        return group_table(self.spec, self._kinds, Learning())

    @property
    def _kinds(self) -> list[str]:
        return [kind for kind, _ in self.group_names]

    def carry_over(self, old: Family, entries: ByBlock, tuning: Array) -> tuple[ByBlock, Array]:
        if self.spec.has_classes and old.spec.numbers != self.spec.numbers:
            raise ConfigError("model.start_from: a model of many classes cannot change its numbers")
        moved = moved_entries(old.spec, self.spec, entries[BLOCK])
        return {BLOCK: moved}, moved_tuning(
            cast(LinearFamily, old).group_names, self.group_names, tuning
        )

    def rates(self, learning: Learning, tuning: Array) -> dict[str, float]:
        return rates_by_kind(self.spec, self._kinds, learning, tuning)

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
