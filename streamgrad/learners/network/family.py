"""The network family."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.features.layout import TIME_PARTS
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import ByBlock, Family, Learner
from streamgrad.learners.linear.family import LinearFamily
from streamgrad.learners.network.layers import ROWS_AT_ONCE
from streamgrad.learners.network.pairs import MAX_PAIRS, Pairs
from streamgrad.learners.network.predictor import Mixture, Network
from streamgrad.learners.network.shape import (
    AVERAGE,
    DENSE,
    EMBEDDINGS,
    Matrix,
    Shape,
    aligned_zeros,
)
from streamgrad.learners.network.tuning import (
    CURVATURE,
    PULL,
    SHARE,
    SIZE,
    STEPS,
    merge_own,
    mix_of,
    pairs_in,
    split_tuning,
)

_PAIR_GROUPS = [("pair", (str(number),)) for number in range(MAX_PAIRS)]


class NetworkFamily(Family):
    is_additive = False
    grows_from = ("linear",)

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.linear = LinearFamily(spec, _PAIR_GROUPS)
        self.shape = Shape.of(self.linear)
        self.blocks = (*self.linear.blocks, *self.shape.blocks)

    def learner(
        self, learning: Learning, delay: Delay, blocks: Mapping[str, WorkingBlock], tuning: Array
    ) -> Learner:
        from streamgrad.learners.network.learner import NetworkLearner  # servers can do without it

        return NetworkLearner(self.linear, self.shape, learning, delay, blocks, tuning)

    def predictor(self, values: ByBlock, tuning: Array, precise: Array | None) -> Mixture:
        totals, own = split_tuning(tuning)
        tables = _matrix(values[EMBEDDINGS]), _matrix(values[DENSE])._replace(start=AVERAGE)
        return Mixture(
            self.linear.predictor(values, totals, precise),
            Pairs.of(self.shape, self.spec.bits, pairs_in(own)),
            Network(self.shape, *tables, mix_of(own)),
            aligned_zeros(ROWS_AT_ONCE * self.shape.activations),
        )

    def evidence(self, values: ByBlock) -> Array:
        return self.linear.evidence(values)

    def feature_weights(self, predictor: Mixture) -> Array:
        return self.linear.feature_weights(predictor.linear)

    def first_tuning(self) -> Array:
        return np.append(self.linear.first_tuning(), np.zeros(SIZE))

    def merge_tuning(self, current: Array, before: Array, after: Array) -> Array:
        totals = self.linear.merge_tuning(
            *(split_tuning(tuning)[0] for tuning in (current, before, after))
        )
        return np.append(totals, merge_own(current, before, after))

    def carry_over(self, old: Family, entries: ByBlock, tuning: Array) -> tuple[ByBlock, Array]:
        """With other features, only the linear model is kept, and the network starts afresh."""
        if isinstance(old, NetworkFamily):
            if old.spec.features == self.spec.features:
                return entries, tuning
            old, tuning = old.linear, split_tuning(tuning)[0]
        entries, tuning = self.linear.carry_over(old, entries, tuning)
        return entries, np.append(tuning, np.zeros(SIZE))

    def fitted(self, linear_tuning: Array, share: float, steps: int) -> Array:
        """A batch fit's tuning."""
        own = np.zeros(SIZE)
        own[SHARE], own[STEPS], own[CURVATURE], own[PULL] = share, 100 * steps, 100, 100 * share
        return np.append(linear_tuning, own)

    def pairs(self, tuning: Array) -> list[tuple[str, str, float]]:
        names = [
            f"{fields[0]}.{kind}" if kind in TIME_PARTS else "".join(fields[:1])
            for kind, fields in self.linear.group_names
        ]
        found: dict[tuple[str, str], float] = {}
        for a, b, strength in sorted(
            pairs_in(split_tuning(tuning)[1]).tolist(), key=lambda pair: -pair[2]
        ):
            found.setdefault((names[int(a)], names[int(b)]), strength)
        return [(*pair, strength) for pair, strength in found.items()]

    def rates(self, learning: Learning, tuning: Array) -> dict[str, float]:
        return self.linear.rates(learning, split_tuning(tuning)[0])

    def network_share(self, tuning: Array) -> float | None:
        return float(split_tuning(tuning)[1][SHARE])


def _matrix(values: Array) -> Matrix:
    """Published rows, with their gains, as one array."""
    return Matrix(cast(Array, values.base).view(np.float32), values.shape[1] + 1)
