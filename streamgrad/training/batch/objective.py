"""What the batch solvers minimise: the mean cost plus, for each weight, penalty / 2 * weight²."""

from typing import NamedTuple

import numpy as np

from streamgrad.errors import DataError
from streamgrad.features.layout import Layout
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.training.batch.chunks import Census

_MANY_VALUES = 50
_STRONGEST = 1e4


class Solution(NamedTuple):
    columns: Array  # where in the model's table each of the weights goes
    weights: Array
    penalties: Array
    curvatures: Array  # of the mean cost, in each weight
    objectives: list[float]  # at the start and after each step
    converged: bool

    @property
    def cost(self) -> float:
        """The mean log loss, or half the mean squared error of the scaled label."""
        return max(self.objectives[-1] - float(self.penalties @ self.weights**2) / 2, 0.0)


def penalties_for(spec: Spec, census: Census, columns: Array, l2: float) -> Array:
    """Where `l2` is 0, only the linear fields go free: other weights would be undecided."""
    penalties = np.full(len(columns), l2 or 1 / census.learned)
    penalties[columns <= (0 if l2 else len(spec.features.linear))] = 0
    if spec.features.text:
        counts = census.words[:, columns]
        is_word = counts.any(axis=0)
        penalties[is_word] /= _word_sizes(counts[:, is_word], census) ** 2
    return penalties


def category_sets(spec: Spec, census: Census, columns: Array) -> list[Array]:
    """For each field or cross of many values: where its weights are among the columns."""
    layout, groups = Layout(spec), census.groups[columns]
    is_named = np.array([kind != "text" for kind, _ in layout.group_names])
    places = np.flatnonzero(is_named[groups] & (columns >= layout.first_hashed))
    places = places[np.argsort(groups[places], kind="stable")]
    sets = np.split(places, np.flatnonzero(np.diff(groups[places])) + 1)
    return [found for found in sets if len(found) >= _MANY_VALUES]


def fitting_penalty(solution: Solution, places: Array, rows: int, dispersion: float) -> float:
    """The penalty for weights that differ as much as these do beyond chance, in rows."""
    curvatures = rows * solution.curvatures[places] + 1e-30
    # Each weight as it would be with no penalty, and the variance that chance gives that.
    free = solution.weights[places] * (1 + rows * solution.penalties[places] / curvatures)
    chance, variance = (dispersion + 1e-30) / curvatures, 0.0
    for _ in range(5):
        trust = (chance.min() / (variance + chance)) ** 2
        variance = max(float(trust @ (free**2 - chance) / trust.sum()), 0.0)
    error = float(chance.min() * np.sqrt(2 / trust.sum()))
    return float(np.clip(dispersion / (variance + error), 1, _STRONGEST))


def _word_sizes(counts: Array, census: Census) -> Array:
    """How large a weight to expect of each word: rare words say more, as do one-sided ones.

    Dividing a penalty by the square of this is the same as multiplying the feature by it, which
    is what TF-IDF does. But the features stay those that an online learner can compute.
    """
    rows = np.minimum(counts.sum(axis=0), census.learned)
    sizes: Array = ((1 + np.log((census.learned + 1) / (rows + 1))) / 5) ** 1.5
    if 0 < census.positives < census.learned:
        share = census.positives / census.learned
        leaning = np.log1p(counts[1] / share) - np.log1p(counts[0] / (1 - share))
        sizes *= (1 + np.abs(leaning)) / 2
    return sizes


def require_finite(total_weight: float, sums: Array) -> None:
    if not total_weight:
        raise DataError("every row has a weight of 0; check label.weight")
    if not np.isfinite(sums).all():
        raise DataError("a label or a linear field is too large to square; remove or rescale it")
