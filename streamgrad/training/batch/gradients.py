"""What a shard sums for the iterative solvers: cost, gradient and curvature."""

from collections.abc import Iterable

import numpy as np

from streamgrad.events.text import mix
from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.learners.losses.link import (
    MULTICLASS,
    Link,
    exact_derivatives,
    predict_in_place,
    row_cost,
)
from streamgrad.training.batch.chunks import RowChunk

TOTAL, SLOPE, _CURVATURE = range(3)  # what is derived for each of an event's rows
_LOOK_AHEAD = unsigned(128)  # features


def renumber(numbers: Array, chunks: Iterable[RowChunk]) -> float:
    """Give each feature its new number, in place, and sum the rows' weights."""
    weight = 0.0
    for chunk in chunks:
        _renumber(chunk.indices, numbers)
        weight += chunk.weights.sum()
    return weight


def sum_gradient(link: Link, weights: Array, chunks: Iterable[RowChunk]) -> Array:
    """The gradient, and then the cost."""
    # A weight lies beside its gradient, so that one cache line brings both.
    pairs, cost = np.zeros(2 * len(weights) + 2), 0.0
    pairs[:-2:2] = weights
    for chunk in chunks:
        cost += _add_gradient(chunk, link, pairs, np.empty((3, len(link.priors))))
    pairs[-1] = cost
    return pairs[1::2]


def sum_curvature(
    link: Link, weights: Array, common: int, stride: int, chunks: Iterable[RowChunk]
) -> Array:
    """The Hessian's diagonal, then a matrix that added to its transpose gives its first corner.

    The corner, over the `common` first features, is estimated from one row in `stride`.
    """
    sums, weights = np.zeros(len(weights) + common**2), weights.copy()
    diagonal, corner = sums[: len(weights)], sums[len(weights) :].reshape(common, common)
    for chunk in chunks:
        listed = np.empty(np.diff(chunk.bounds).max(), np.uint64)
        _add_curvature(
            chunk, link, weights, stride, listed, np.empty((3, len(link.priors))), diagonal, corner
        )
    return sums


@kernel
def _renumber(indices: Array, numbers: Array) -> None:
    last = unsigned(len(indices) - 1)
    for at in range(unsigned(len(indices))):
        prefetch(numbers, indices[min(at + _LOOK_AHEAD, last)])
        indices[at] = numbers[indices[at]]


@inlined
def derive(link: Link, chunk: RowChunk, event: int, derived: Array) -> float:
    """From the event's totals in `derived`, add their slopes and curvatures, and give its cost.

    All three are weighted.
    """
    totals, label, weight = derived[TOTAL], chunk.labels[event], chunk.weights[event]
    if link.loss != MULTICLASS:
        cost, slope, curvature = exact_derivatives(
            link, totals[0] + link.priors[0] + chunk.offsets[event], label
        )
        derived[SLOPE, 0], derived[_CURVATURE, 0] = weight * slope, weight * curvature
        return weight * cost  # type: ignore[no-any-return]
    predict_in_place(link, totals, 0.0)
    for output, chance in enumerate(totals):
        derived[SLOPE, output] = weight * (chance - (label == output))
        derived[_CURVATURE, output] = weight * chance * (1 - chance)
    return weight * row_cost(link, totals, label)  # type: ignore[no-any-return]


@inlined
def features_in(chunk: RowChunk, row: int) -> range:
    return range(unsigned(chunk.bounds[row]), unsigned(chunk.bounds[row + 1]))


@inlined
def sum_totals(chunk: RowChunk, event: int, weights: Array, spacing: int, totals: Array) -> None:
    indices, last, step = chunk.indices, unsigned(len(chunk.indices) - 1), unsigned(spacing)
    for output in range(len(totals)):
        total = 0.0
        for at in features_in(chunk, event * len(totals) + output):
            prefetch(weights, step * indices[min(at + _LOOK_AHEAD, last)])
            total += weights[step * indices[at]] * chunk.values[at]
        totals[output] = total


@kernel
def _add_gradient(chunk: RowChunk, link: Link, pairs: Array, derived: Array) -> float:
    summed, outputs = 0.0, len(link.priors)
    for event in range(len(chunk.labels)):
        sum_totals(chunk, event, pairs, 2, derived[TOTAL])
        summed += derive(link, chunk, event, derived)
        for output, slope in enumerate(derived[SLOPE]):
            for at in features_in(chunk, event * outputs + output):
                pairs[unsigned(2) * chunk.indices[at] + unsigned(1)] += slope * chunk.values[at]
    return summed


@kernel
def _add_curvature(
    chunk: RowChunk,
    link: Link,
    weights: Array,
    stride: int,
    listed: Array,
    derived: Array,
    diagonal: Array,
    corner: Array,
) -> None:
    indices, values = chunk.indices, chunk.values
    for row in range(len(chunk.bounds) - 1):
        event, output = divmod(row, len(link.priors))
        if not output:
            sum_totals(chunk, event, weights, 1, derived[TOTAL])
            derive(link, chunk, event, derived)
        curvature = derived[_CURVATURE, output]
        for at in features_in(chunk, row):
            diagonal[indices[at]] += curvature * values[at] ** 2
        if mix(row + len(indices)) % stride:  # hashed, since rows may repeat in a cycle
            continue
        count = 0
        for at in features_in(chunk, row):
            if indices[at] < len(corner):
                line, scaled = corner[indices[at]], stride * curvature * values[at]
                line[indices[at]] += scaled * values[at] / 2
                for earlier in listed[:count]:
                    line[indices[earlier]] += scaled * values[earlier]
                listed[count] = at
                count += 1
