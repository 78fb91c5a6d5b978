"""What a shard sums for the iterative solvers: cost, gradient and curvature."""

from collections.abc import Iterable

import numpy as np

from streamgrad.events.text import mix
from streamgrad.jit import Array, kernel, prefetch, unsigned
from streamgrad.learners.losses.link import exact_derivatives
from streamgrad.training.batch.chunks import RowChunk

_LOOK_AHEAD = unsigned(128)  # features


def renumber(numbers: Array, chunks: Iterable[RowChunk]) -> float:
    """Give each feature its new number, in place, and sum the rows' weights."""
    weight = 0.0
    for chunk in chunks:
        _renumber(chunk.indices, numbers)
        weight += chunk.weights.sum()
    return weight


def sum_gradient(loss: int, weights: Array, chunks: Iterable[RowChunk]) -> Array:
    """The gradient, and then the cost."""
    # A weight lies beside its gradient, so that one cache line brings both.
    pairs, cost = np.zeros(2 * len(weights) + 2), 0.0
    pairs[:-2:2] = weights
    for chunk in chunks:
        cost += _add_gradient(chunk, loss, pairs)
    pairs[-1] = cost
    return pairs[1::2]


def sum_curvature(
    loss: int, weights: Array, common: int, stride: int, chunks: Iterable[RowChunk]
) -> Array:
    """The Hessian's diagonal, then a matrix that added to its transpose gives its first corner.

    The corner, over the `common` first features, is estimated from one row in `stride`.
    """
    sums, weights = np.zeros(len(weights) + common**2), weights.copy()
    diagonal, corner = sums[: len(weights)], sums[len(weights) :].reshape(common, common)
    for chunk in chunks:
        listed = np.empty(np.diff(chunk.bounds).max(), np.uint64)
        _add_curvature(chunk, loss, weights, stride, listed, diagonal, corner)
    return sums


@kernel
def _renumber(indices: Array, numbers: Array) -> None:
    last = unsigned(len(indices) - 1)
    for at in range(unsigned(len(indices))):
        prefetch(numbers, indices[min(at + _LOOK_AHEAD, last)])
        indices[at] = numbers[indices[at]]


@kernel
def _add_gradient(chunk: RowChunk, loss: int, pairs: Array) -> float:
    indices, values, summed = chunk.indices, chunk.values, 0.0
    one, two, last = unsigned(1), unsigned(2), unsigned(len(indices) - 1)
    for row in range(len(chunk.labels)):
        start, stop, total = unsigned(chunk.bounds[row]), unsigned(chunk.bounds[row + 1]), 0.0
        for at in range(start, stop):
            prefetch(pairs, two * indices[min(at + _LOOK_AHEAD, last)])
            total += pairs[two * indices[at]] * values[at]
        cost, slope, _ = exact_derivatives(loss, total, chunk.labels[row])
        summed += chunk.weights[row] * cost
        slope *= chunk.weights[row]
        for at in range(start, stop):
            pairs[two * indices[at] + one] += slope * values[at]
    return summed


@kernel
def _add_curvature(
    chunk: RowChunk,
    loss: int,
    weights: Array,
    stride: int,
    listed: Array,
    diagonal: Array,
    corner: Array,
) -> None:
    indices, values = chunk.indices, chunk.values
    for row in range(len(chunk.labels)):
        start, stop, total = unsigned(chunk.bounds[row]), unsigned(chunk.bounds[row + 1]), 0.0
        for at in range(start, stop):
            total += weights[indices[at]] * values[at]
        curvature = chunk.weights[row] * exact_derivatives(loss, total, chunk.labels[row])[2]
        for at in range(start, stop):
            diagonal[indices[at]] += curvature * values[at] ** 2
        if mix(row + len(indices)) % stride:  # hashed, since rows may repeat in a cycle
            continue
        count = 0
        for at in range(start, stop):
            if indices[at] < len(corner):
                line, scaled = corner[indices[at]], stride * curvature * values[at]
                line[indices[at]] += scaled * values[at] / 2
                for earlier in listed[:count]:
                    line[indices[earlier]] += scaled * values[earlier]
                listed[count] = at
                count += 1
