"""Least squares and ridge in closed form, from the sum of the rows' outer products."""

import functools
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamgrad.errors import DataError
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, kernel, unsigned
from streamgrad.training.batch import extended_precision
from streamgrad.training.batch.chunks import RowChunk
from streamgrad.training.batch.extended_precision import plus_product
from streamgrad.training.batch.objective import Solution, require_finite

MAX_COLUMNS = 2000
_LABEL = -1  # as a column
_MAX_ERROR = 1e-6  # of the linear fields' coefficients, relative to their size
_ROUNDING = 2.0**-53
_LANES = 8


def require_few(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DataError(
            f"--solver exact takes up to {MAX_COLUMNS:,} features, and the rows use at least "
            f"{columns:,}; --solver lbfgs reaches the same optimum with any number"
        )


@dataclass(frozen=True)
class Gram:
    """The lower triangle of a sum of outer products, over these weights and the label."""

    columns: Array
    high: Array
    low: Array
    weight: float

    @classmethod
    def zeros(cls, columns: Array, weight: float = 0.0) -> "Gram":
        require_few(len(columns) - 1)
        shape = len(columns), len(columns) + _LANES  # the kernel writes whole lanes
        return cls(columns, np.zeros(shape), np.zeros(shape), weight)

    def __add__(self, other: "Gram") -> "Gram":
        total = Gram.zeros(np.union1d(self.columns, other.columns), self.weight + other.weight)
        for part in (self, other):
            places = np.searchsorted(total.columns, part.columns)
            # Copies, if they came from another machine as read-only.
            parts = (np.require(array, requirements="W") for array in (part.high, part.low))
            extended_precision.add_to(total.high, total.low, places, *parts)
        return total


def sum_products(numbers: int, chunks: Iterable[RowChunk]) -> Gram:
    """A shard's task."""
    grams = (_chunk_gram(numbers, chunk) for chunk in chunks)
    return functools.reduce(operator.add, grams, Gram.zeros(np.array([_LABEL])))


def _chunk_gram(numbers: int, chunk: RowChunk) -> Gram:
    """The label, the intercept and the numbers are in most rows, so they are kept dense."""
    dense = numbers + 2
    is_used = np.zeros(max(int(chunk.indices.max()) + 1, dense - 1), np.bool_)
    is_used[: dense - 1] = True
    _mark(chunk.indices, is_used)
    used = np.flatnonzero(is_used)
    gram = Gram.zeros(np.concatenate([[_LABEL], used]), float(chunk.weights.sum()))
    places = np.zeros(len(is_used), np.uint16)
    places[used] = np.arange(1, len(used) + 1)
    row, lists = np.zeros(gram.high.shape[1]), np.full((2, len(gram.columns)), -1)
    _add_products(chunk, places, dense, row, lists, gram.high, gram.low)
    return gram


@kernel
def _mark(indices: Array, marks: Array) -> None:
    for index in indices:
        marks[index] = True


@kernel
def _add_products(
    chunk: RowChunk, places: Array, dense: int, row: Array, lists: Array, high: Array, low: Array
) -> None:
    listed, last_rows = lists[0], lists[1]  # a row may give a feature twice; it is listed once
    for number in range(len(chunk.labels)):
        root, count = math.sqrt(chunk.weights[number]), 0
        row[0] = root * chunk.labels[number]
        for at in range(unsigned(chunk.bounds[number]), unsigned(chunk.bounds[number + 1])):
            place = places[chunk.indices[at]]
            listed[count] = place
            count += (place >= dense) & (last_rows[place] != number)
            last_rows[place] = number
            row[place] += root * chunk.values[at]
        for place in range(dense):
            value, highs, lows = row[place], high[place], low[place]
            for at in range(unsigned((place // _LANES + 1) * _LANES)):
                highs[at], lows[at] = plus_product(highs[at], lows[at], value, row[at])
        for first in range(count):
            place = listed[first]
            value, highs, lows = row[place], high[place], low[place]
            for at in range(unsigned(dense)):
                highs[at], lows[at] = plus_product(highs[at], lows[at], value, row[at])
            highs[place], lows[place] = plus_product(highs[place], lows[place], value, value)
            row[place] = 0
            for other in listed[first + 1 : count]:
                pair = max(place, other), min(place, other)
                high[pair], low[pair] = plus_product(high[pair], low[pair], value, row[other])
        for at in range(dense):
            row[at] = 0


def solve_exactly(gram: Gram, spec: Spec, penalties: Array) -> Solution:
    """`penalties` go with `gram.columns[1:]`. Refuses what rounding leaves undecided."""
    columns, squares = gram.columns[1:], gram.high.diagonal()[1:]
    require_finite(gram.weight, gram.high.diagonal())
    is_linear = (columns >= 1) & (columns <= len(spec.features.linear))
    # Linear fields go last, so that their rows show what the other features leave of them.
    present = np.flatnonzero(squares > 0)
    unknowns = present[np.argsort(is_linear[present], kind="stable")]
    order = np.ix_(*[np.append(unknowns + 1, 0)] * 2)
    high, low = (_mirrored(part)[order] for part in (gram.high, gram.low))
    shifts = np.append(gram.weight * penalties[unknowns], 0)
    names = [spec.features.linear[column - 1] for column in columns[unknowns[is_linear[unknowns]]]]

    dependent = extended_precision.eliminate(high, low, shifts)
    if dependent >= 0:
        rank = dependent - len(unknowns) + len(names)
        subject = f'"{names[rank]}"' if rank >= 0 else "a feature"
        raise DataError(
            f"{subject} is constant or a linear combination of other features, so no one set of "
            "coefficients is best; drop it, or raise model.l2"
        )
    solution, weights = np.empty((len(unknowns), 2)), np.zeros(len(columns))
    extended_precision.substitute(high, low, solution)
    weights[unknowns] = solution.sum(axis=1)
    least = max(high[-1, -1], 0.0)  # the squared errors plus the penalty
    if names:
        linear, corner = unknowns[-len(names) :], slice(-len(names) - 1, -1)
        sizes = np.sqrt(squares[linear] + shifts[corner])
        scale = max(float(np.linalg.norm(weights[linear] * sizes)), math.sqrt(gram.high[0, 0]))
        _require_accuracy(high[corner, corner], sizes, math.sqrt(least) / (scale or 1), names)
    objective = least / gram.weight / 2
    return Solution(columns, weights, penalties, squares / gram.weight, [objective], True)


def _mirrored(lower: Array) -> Array:
    square = lower[:, : len(lower)]
    return np.tril(square) + np.tril(square, -1).T


def _require_accuracy(eliminated: Array, sizes: Array, residual: float, names: list[str]) -> None:
    """Rounding the data to float64 moves a least-squares solution by about ε(κ + κ²·residual)."""
    inverse = np.linalg.inv(np.triu(eliminated) / np.sqrt(eliminated.diagonal())[:, None] / sizes)
    weakest, condition = np.random.default_rng(0).normal(size=len(names)), 1.0
    for _ in range(8):  # inverse iteration
        weakest /= np.linalg.norm(weakest)
        weakest = inverse @ (weakest @ inverse)
        condition = math.sqrt(np.linalg.norm(weakest))
    if not _ROUNDING * (condition + condition**2 * residual) <= _MAX_ERROR:
        strongest = np.argsort(-np.abs(weakest))[:3]
        listed = ", ".join(
            f'"{names[at]}"' for at in strongest if abs(weakest[at]) > 0.01 * condition**2
        )
        raise DataError(
            f"{listed}: so nearly a linear combination of other features (condition number "
            f"{condition:.0e}) that rounding decides the coefficients; drop one, or raise model.l2"
        )
