"""Gradient descent and L-BFGS. Shards only sum; each step is decided here, from the total."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from streamgrad.errors import DataError
from streamgrad.jit import Array, kernel, unsigned
from streamgrad.learners.losses.base import Loss
from streamgrad.learners.losses.link import Link
from streamgrad.training.batch.gradients import sum_curvature, sum_gradient
from streamgrad.training.batch.objective import Solution, require_finite
from streamgrad.training.batch.shards import Shards

LBFGS_STEPS_KEPT = 8
_COMMON_FEATURES = 1000
_FEWEST_SAMPLED_ROWS = 20_000
_REFRESH_AT_STEPS = {2, 6, 18, 54, 162, 486}
_SUFFICIENT_DECREASE = 1e-4
_MOST_HALVINGS = 40
_ROUNDING = 1e-14  # of an objective, relative to it


class Separable(Exception):
    """Unpenalised weights classify every row rightly, so they would grow without end."""


class Point(NamedTuple):
    weights: Array
    objective: float
    gradient: Array
    cost: float

    @classmethod
    def of(cls, weights: Array, penalties: Array, sums: Array, total_weight: float) -> Self:
        """From the summed gradient, followed by the summed cost."""
        with np.errstate(all="ignore"):  # a step may overshoot, and is then shortened
            cost, gradient = float(sums[-1] / total_weight), penalties * weights
            objective = cost + float(gradient @ weights) / 2
            gradient += sums[:-1] / total_weight
        return cls(weights, objective, gradient, cost)


Precondition = Callable[[Array], Array]


class MeanCost(NamedTuple):
    """The rows' mean cost. Features are numbered by how many rows use them, the most first."""

    shards: Shards
    loss: Loss
    link: Link
    columns: Array
    uses: Array
    rows: int
    total_weight: float

    def at(self, weights: Array, penalties: Array) -> Point:
        sums = self.shards.sum(partial(sum_gradient, self.link, weights))
        return Point.of(weights, penalties, sums, self.total_weight)


class Preconditioner:
    """An inverse of the Hessian: whole among the commonest features, diagonal for the rest.

    Categories and knots add up to the intercept, and common features go together. Left to find
    that out from gradients alone, a solver needs hundreds of passes.
    """

    def __init__(self, costs: MeanCost, weights: Array, penalties: Array) -> None:
        size = len(weights)
        common = self._common = min(size, _COMMON_FEATURES)
        # So that the sample's products cost about as much as a pass.
        features_a_row = costs.uses[:common].sum() / costs.rows
        stride = max(int(min(features_a_row / 2, costs.rows / _FEWEST_SAMPLED_ROWS)), 1)
        task = partial(sum_curvature, costs.link, weights, common, stride)
        sums = costs.shards.sum(task) / costs.total_weight
        require_finite(costs.total_weight, sums)
        self.curvatures, corner = sums[:size], sums[size:].reshape(common, common)
        # A feature that the sample missed must not look flat.
        unseen = self.curvatures * ((stride - 1) / costs.uses + 1e-11) + 1e-30
        corner = corner + corner.T + np.diag((penalties + unseen)[:common])
        corner += np.diag(1e-12 * corner.diagonal())
        self._factor = np.linalg.cholesky(corner)
        self._inverses = 1 / (self.curvatures + penalties + 1e-30)

    def __call__(self, vector: Array) -> Array:
        solved: Array = vector * self._inverses
        solved[: self._common] = vector[: self._common]
        _solve_factored(self._factor, solved)
        return solved


class Stopping(NamedTuple):
    tolerance: float
    iterations: int
    on_step: Callable[[float], None]  # is told the share of the way that is done


def descent_from(
    point: Point,
    at: Callable[[Array], Point],
    steps_kept: int,
    precondition_at: Callable[[int, Point], Precondition],
) -> Iterator[tuple[Point, float]]:
    """L-BFGS; with no steps kept, gradient descent with Barzilai and Borwein's step size.

    Gives each point, and what the next step promises to gain, until no step gains anything.
    """
    history: deque[tuple[Array, Array, float]] = deque(maxlen=steps_kept)
    precondition, scale = None, 1.0
    for number in itertools.count():
        if (latest := precondition_at(number, point)) is not precondition:
            precondition, scale = latest, 1.0
        direction = _direction(point.gradient, history, latest, scale)
        slope = float(point.gradient @ direction)
        yield point, -slope / 2
        if (moved := _search_line(at, point, direction, slope)) is None:
            return
        step, change = moved.weights - point.weights, moved.gradient - point.gradient
        if (agreement := float(step @ change)) > 0:
            history.append((step, change, agreement))
            scale = agreement / float(change @ latest(change))
        point = moved


def minimise(
    costs: MeanCost, penalties: Array, start: Array, steps_kept: int, stopping: Stopping
) -> Solution:
    first = costs.at(start, penalties)
    require_finite(costs.total_weight, np.array(first.objective))
    precondition = Preconditioner(costs, start, penalties)

    def precondition_at(step: int, point: Point) -> Precondition:
        nonlocal precondition
        if not costs.loss.is_quadratic and step in _REFRESH_AT_STEPS:
            precondition = Preconditioner(costs, point.weights, penalties)
        return precondition

    objectives, converged, at = [], True, partial(costs.at, penalties=penalties)
    for point, promise in descent_from(first, at, steps_kept, precondition_at):
        objectives.append(point.objective)
        _require_overlap(costs, penalties, point)
        gain = promise / (point.objective + 1e-12 * objectives[0] + 1e-300)  # so a perfect fit ends
        if gain <= stopping.tolerance or len(objectives) > stopping.iterations:
            converged = gain <= stopping.tolerance
            break
        stopping.on_step(max(math.log(gain) / math.log(stopping.tolerance), 0.0))
    return Solution(
        costs.columns, point.weights, penalties, precondition.curvatures, objectives, converged
    )


def descend(costs: MeanCost, penalties: Array, rate: float, stopping: Stopping) -> Solution:
    """The textbook's gradient descent: from zero, steps of `rate` times the gradient."""
    point = costs.at(np.zeros(len(penalties)), penalties)
    require_finite(costs.total_weight, np.array(point.objective))
    objectives, converged = [point.objective], False
    while not converged and len(objectives) <= stopping.iterations:
        stopping.on_step(len(objectives) / stopping.iterations)
        point = costs.at(point.weights - rate * point.gradient, penalties)
        gain = objectives[-1] - point.objective
        if not gain >= -_ROUNDING * objectives[0]:
            raise DataError(
                f"with model.rate = {rate:g} the cost rose at step {len(objectives)}; "
                "lower the rate, or leave it out"
            )
        objectives.append(point.objective)
        converged = gain <= stopping.tolerance * point.objective
    curvatures = Preconditioner(costs, point.weights, penalties).curvatures
    return Solution(costs.columns, point.weights, penalties, curvatures, objectives, converged)


def _direction(
    gradient: Array,
    history: deque[tuple[Array, Array, float]],
    precondition: Precondition,
    scale: float,
) -> Array:
    """The two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, agreement in reversed(history):
        shares.append(step @ direction / agreement)
        _add_multiple(direction, -shares[-1], change)
    direction = precondition(direction)
    direction *= scale
    for step, change, agreement in history:
        _add_multiple(direction, shares.pop() - change @ direction / agreement, step)
    return direction


def _search_line(
    at: Callable[[Array], Point], point: Point, direction: Array, slope: float
) -> Point | None:
    """Shortens a step that gains too little. None if no step gains more than rounding does."""
    length = 1.0
    for _ in range(_MOST_HALVINGS):
        moved = at(point.weights + length * direction)
        rise = moved.objective - point.objective
        if rise <= _SUFFICIENT_DECREASE * length * slope:
            return moved
        if -length * slope < _ROUNDING * point.objective:
            break
        parabola = -slope * length / (2 * (rise - length * slope))
        length *= min(parabola, 0.5) if parabola > 0.01 else 0.01
    return None


def _require_overlap(costs: MeanCost, penalties: Array, point: Point) -> None:
    """A single row on the wrong side would cost log 2; the margin allows for light rows."""
    if costs.loss.has_rates and point.objective * costs.rows < 1e-3 and not penalties[1:].all():
        raise Separable


# scipy.linalg has these two, but importing it takes as long as many a fit.
@kernel
def _add_multiple(target: Array, factor: float, vector: Array) -> None:
    for at in range(len(target)):
        target[at] += factor * vector[at]


@kernel
def _solve_factored(lower: Array, vector: Array) -> None:
    """Divide the start of `vector`, in place, by `lower` times its transpose."""
    for row in range(len(lower)):
        line = lower[row]
        rest = vector[row]
        for at in range(unsigned(row)):
            rest -= line[at] * vector[at]
        vector[row] = rest / line[row]
    for row in range(len(lower) - 1, -1, -1):
        line = lower[row]
        solved = vector[row] = vector[row] / line[row]
        for at in range(unsigned(row)):
            vector[at] -= line[at] * solved
