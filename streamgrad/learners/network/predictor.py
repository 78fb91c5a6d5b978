"""Scores rows by the network and the linear model together."""

from typing import NamedTuple

from streamgrad.features.rows import Rows
from streamgrad.jit import Array, implements, inlined, kernel, signed, unsigned
from streamgrad.learners.linear.weights import Weights, weight_of, weighted_sum
from streamgrad.learners.network.inputs import (
    add_feature,
    add_products,
    clear_input,
    prefetch_embedding,
)
from streamgrad.learners.network.layers import BATCH, ROWS_AT_ONCE, first_total, forward
from streamgrad.learners.network.pairs import Pairs, find_tokens, pair_index
from streamgrad.learners.network.shape import Matrix, Shape
from streamgrad.learners.scoring import fill_totals


class Mix(NamedTuple):
    share: float = 0.0  # of a total, that is the network's and not the linear model's
    lift: float = 0.0  # which is then added


class Network(NamedTuple):
    shape: Shape
    embeddings: Matrix
    weights: Matrix
    mix: Mix = Mix()


class Mixture(NamedTuple):
    """Not for several threads at once."""

    linear: Weights
    pairs: Pairs
    network: Network
    activations: Array


@inlined
def mixed(linear_total: float, network_total: float, mix: Mix) -> float:
    return linear_total + mix.share * (network_total - linear_total) + mix.lift


@inlined
def _take_row(mixture: Mixture, rows: Rows, row: int, start: int, scored: Array) -> None:
    """Put its linear totals in `scored`, and its input in the activations from `start`."""
    linear, pairs, (shape, embeddings, _, mix), activations = mixture
    find_tokens(pairs, rows, row)
    for output in range(len(scored) - 1):
        total = weighted_sum(linear, rows, row, output)
        for pair in range(len(pairs.groups)):
            index = pair_index(pairs, pair)
            if index:
                total += weight_of(linear, index, output)
        scored[output, row] = linear.trust * total + linear.bias
    if not mix.share:
        return
    clear_input(shape, activations, start)
    for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
        prefetch_embedding(shape, embeddings, signed(rows.indices[at + unsigned(32)]))
        index, value = signed(rows.indices[at]), rows.values[at]
        feature = index, signed(rows.groups[at]), value, linear.values[index] * value
        add_feature(shape, embeddings, activations, start, feature, -1.0)
    for pair in range(len(pairs.groups)):
        index = pair_index(pairs, pair)
        if index:
            feature = index, pairs.first_group + pair, 1.0, linear.values[index] * 1.0
            add_feature(shape, embeddings, activations, start, feature, -1.0)
    add_products(shape, activations, start)


@implements(fill_totals, Mixture)
def _fill_totals(predictor: Mixture, rows: Rows, chosen: range, scored: Array) -> None:
    (shape, _, weights, mix), activations = predictor.network, predictor.activations
    for first in range(chosen.start, chosen.stop, ROWS_AT_ONCE * chosen.step):
        some = range(first, min(first + ROWS_AT_ONCE * chosen.step, chosen.stop), chosen.step)
        for place, row in enumerate(some):
            _take_row(predictor, rows, row, place * shape.activations, scored)
        if mix.share:
            forward(shape, weights, activations, len(some), len(scored) - 1)
        for place, row in enumerate(some):
            start = place * shape.activations + first_total(shape)
            for output in range(len(scored) - 1):
                scored[output, row] = mixed(scored[output, row], activations[start + output], mix)


@kernel
def network_totals(
    network: Network,
    activations: Array,
    rows: Rows,
    parts: Array,
    first: int,
    stop: int,
    totals: Array,
) -> None:
    """For a learner, whose rows have their pairs, and which knows the linear model's `parts`."""
    shape, embeddings, weights, _ = network
    for head in range(first, stop, BATCH):
        count = min(BATCH, stop - head)
        for row in range(head, head + count):
            start = (row - head) * shape.activations
            clear_input(shape, activations, start)
            for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
                prefetch_embedding(shape, embeddings, signed(rows.indices[at + unsigned(64)]))
                feature = (
                    signed(rows.indices[at]),
                    signed(rows.groups[at]),
                    rows.values[at],
                    parts[at] * 1.0,
                )
                add_feature(shape, embeddings, activations, start, feature, -1.0)
            add_products(shape, activations, start)
        forward(shape, weights, activations, count, len(totals) - 1)
        for row in range(count):
            for output in range(len(totals) - 1):
                totals[output, head + row] = activations[
                    row * shape.activations + first_total(shape) + output
                ]
