"""What the rest of streamgrad asks of a loss."""

from abc import ABC, abstractmethod
from typing import Any

from streamgrad.config.model import LABEL_KINDS, LossName
from streamgrad.features.scaling import SPREAD
from streamgrad.jit import Array
from streamgrad.learners.losses.link import Link

Measures = dict[str, float | None]


class Loss(ABC):
    """`mean` and `variance` are always those of some events' labels."""

    name: LossName
    code: int  # in `link.py`
    title: str  # of its cost
    predicts: str
    total_unit: str | None = None  # of a row's total, if that is not the label's own
    is_quadratic = False  # so that a batch fit has a closed form

    @property
    def is_binary(self) -> bool:
        return LABEL_KINDS[self.name] == "binary"

    def link(self, scaling: Array) -> Link:
        if self.is_binary or scaling[-1, SPREAD] == 0:
            return Link(self.code)
        return Link(self.code, *scaling[-1].tolist())

    @abstractmethod
    def constant_cost(self, prediction: float, mean: float, variance: float) -> float:
        """The mean cost of always making this prediction."""

    @abstractmethod
    def measures(self, labels: Array, predictions: Array, weights: Array, mean: float) -> Measures:
        """What `evaluate` reports."""

    @abstractmethod
    def bias_scales(self, prediction: float, mean: float, variance: float) -> tuple[float, float]:
        """What to measure a mean prediction's bias against, and one label's deviation."""

    def first_total(self, sum_of_labels: float, events: float) -> float:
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
