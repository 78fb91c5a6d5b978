"""What the rest of streamgrad asks of a loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.config.model import LABEL_KINDS, LossName
from streamgrad.events.reasons import OK
from streamgrad.features.rows import OFFSET, Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.losses.link import Link

Measures = dict[str, float | None]


class Outcomes(NamedTuple):
    """One entry for each row that could be scored. Classes' predictions have a column each."""

    labels: Array
    predictions: Array
    weights: Array
    exposures: Array

    @classmethod
    def of_rows(cls, rows: Rows, predictions: Array | None = None) -> Self:
        usable, said = rows.status == OK, rows.labels if predictions is None else predictions
        exposures = np.exp(rows.numbers[usable, OFFSET])
        return cls(rows.labels[usable], said[usable], rows.weights[usable], exposures)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        columns = list(zip(*parts, strict=True)) or [(np.empty(0),)] * len(cls._fields)
        return cls(*map(np.concatenate, columns))

    def mean(self, values: Array) -> float:
        return float(np.average(values, weights=self.weights))


class Loss(ABC):
    """`mean` and `variance` are always those of some events' labels."""

    name: LossName
    code: int  # in `link.py`
    title: str  # of its cost
    predicts: str
    total_unit: str | None = None  # of a row's total, if that is not the label's own
    is_quadratic = False  # so that a batch fit has a closed form
    predicts_the_mean = True

    @property
    def is_binary(self) -> bool:
        return LABEL_KINDS[self.name] == "binary"

    @property
    def has_rates(self) -> bool:
        """Whether a model's sums have labels of 0 and 1. For many classes, 1 is the first."""
        return LABEL_KINDS[self.name] in ("binary", "classes")

    def link(self, scaling: Array, spec: Spec) -> Link:
        centre, spread = scaling[-1].tolist()
        if self.has_rates or not spread:
            centre, spread = 0.0, 1.0
        return Link(self.code, np.zeros(1), centre, spread, spec.quantile or 0.5)

    @abstractmethod
    def costs(self, outcomes: Outcomes, link: Link) -> Array:
        """Of each row."""

    @abstractmethod
    def measures(self, outcomes: Outcomes, link: Link) -> Measures:
        """What `evaluate` reports."""

    def constant(self, outcomes: Outcomes, link: Link) -> Outcomes:
        """The same rows with the best predictions that use no feature."""
        rate = outcomes.mean(outcomes.labels) / outcomes.mean(outcomes.exposures)
        return outcomes._replace(predictions=rate * outcomes.exposures)

    def constant_cost(self, prediction: float, mean: float, variance: float) -> float | None:
        """The mean cost of always making this prediction, if these two settle that."""
        return None

    @property
    def goes_by_moments(self) -> bool:
        return self.constant_cost(0.5, 0.5, 0.25) is not None

    def total_size(self, link: Link) -> float:
        """Of a total of 1, in `total_unit` or else in the label's own."""
        return 1.0 if self.total_unit else link.spread

    def rare_share(self, mean: float) -> float:
        """Of the events with the rarer kind of label."""
        return min(mean, 1 - mean) if self.has_rates else 1.0

    def bias_scales(self, prediction: float, mean: float, variance: float) -> tuple[float, float]:
        """What to measure a mean prediction's bias against, and one label's deviation."""
        if not self.has_rates:
            return math.sqrt(variance), math.sqrt(variance)
        rarer = max(self.rare_share(mean), self.rare_share(prediction), 0.0)
        return rarer, math.sqrt(rarer * (1 - rarer))

    def first_total(self, outcomes: Outcomes, link: Link) -> float:
        """Where a new model's intercept starts, given its first labels."""
        return 0.0  # they have set the centre

    def reported_cost(self, batch_cost: float, link: Link) -> float:
        """From the mean of what `exact_derivatives` gives."""
        return batch_cost

    def dispersion(self, batch_cost: float) -> float:
        """The mean squared slope over the mean curvature, at the optimum."""
        return 1.0


def share_of(part: Any, whole: float) -> float | None:
    return float(part / whole) if whole else None
