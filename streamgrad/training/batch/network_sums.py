"""What a shard sums for a network: its gradient, and the cost of mixing it on held-out rows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamgrad.events.text import mix
from streamgrad.jit import Array, inlined, kernel, signed
from streamgrad.learners.losses.link import Link
from streamgrad.learners.network.inputs import (
    add_feature,
    add_products,
    clear_input,
    embedding_row,
    embedding_weight,
    is_embedded,
    pass_back_products,
)
from streamgrad.learners.network.layers import BATCH, Gradients, backward, first_total, forward
from streamgrad.learners.network.predictor import Mix, Network, mixed
from streamgrad.learners.network.shape import (
    TILE,
    USES,
    VECTOR,
    WIDTH,
    Matrix,
    Shape,
    aligned_zeros,
)
from streamgrad.training.batch.chunks import RowChunk
from streamgrad.training.batch.gradients import SLOPE, TOTAL, derive, features_in, sum_totals

SHARES = np.linspace(0, 1, 11)
_HOLDS_OUT_EVERY = 10  # events
_STRIDE = 16  # of an embedding's row


class NetworkTask(NamedTuple):
    """The parameters are the dense layers' weights, and then the vectors of some embeddings."""

    shape: Shape
    link: Link
    columns: Array  # the features' own indices, by the numbers that chunks have
    linear_weights: Array
    rows: Array  # of those embeddings,
    uses: Array  # and their counts

    def sum(self, parameters: Array, chunks: Iterable[RowChunk]) -> Array:
        """The gradient, the cost, and then the held-out cost at each of `SHARES`."""
        shape, size = self.shape, self.shape.dense_rows * TILE
        embeddings = np.zeros((shape.first_hashed + shape.hashed_rows, _STRIDE), np.float32)
        embeddings[self.rows, VECTOR : VECTOR + WIDTH] = parameters[size:].reshape(-1, WIDTH)
        embeddings[self.rows, USES], weights = self.uses, aligned_zeros(size)
        weights[:] = parameters[:size]
        network = Network(shape, Matrix(embeddings.reshape(-1), _STRIDE), Matrix(weights, TILE))
        sums = np.zeros(size), np.zeros((len(embeddings), WIDTH)), np.zeros(1 + len(SHARES))
        room = (
            aligned_zeros(BATCH * shape.activations),
            Gradients.for_shape(shape),
            np.zeros((4, len(self.link.priors))),
        )
        for chunk in chunks:
            _add_chunk(self, network, chunk, *room, *sums)
        return np.concatenate([sums[0], sums[1][self.rows].ravel(), sums[2]])


@inlined
def _add_held_out(
    task: NetworkTask, chunk: RowChunk, event: int, totals: Array, derived: Array, costs: Array
) -> None:
    linear = derived[len(derived) - 1]
    sum_totals(chunk, event, task.linear_weights, 1, linear)
    for place, share in enumerate(SHARES):
        for output in range(len(linear)):
            derived[TOTAL, output] = mixed(linear[output], totals[output], Mix(share, 0.0))
        costs[1 + place] += derive(task.link, chunk, event, derived)


@kernel
def _add_chunk(
    task: NetworkTask,
    network: Network,
    chunk: RowChunk,
    activations: Array,
    gradients: Gradients,
    derived: Array,
    of_weights: Array,
    of_embeddings: Array,
    costs: Array,
) -> None:
    """The linear model has seen these rows, so what it makes of their fields is left out."""
    (shape, embeddings, weights, _), outputs = network, len(task.link.priors)
    for first in range(0, len(chunk.labels), BATCH):
        events = range(first, min(first + BATCH, len(chunk.labels)))
        for at in range(len(gradients.by_row)):
            gradients.by_row[at] = 0
        for row, event in enumerate(events):
            start = row * shape.activations
            clear_input(shape, activations, start)
            for at in features_in(chunk, event * outputs):
                feature = (
                    task.columns[chunk.indices[at]],
                    signed(chunk.groups[at]),
                    chunk.values[at],
                    0.0,
                )
                add_feature(shape, embeddings, activations, start, feature, -1.0)
            add_products(shape, activations, start)
        forward(shape, weights, activations, len(events), outputs)
        for row, event in enumerate(events):
            start = row * shape.activations + first_total(shape)
            if mix(event + len(chunk.indices)) % _HOLDS_OUT_EVERY == 0:
                _add_held_out(task, chunk, event, activations[start:], derived, costs)
                continue
            for output in range(outputs):
                derived[TOTAL, output] = activations[start + output]
            costs[0] += derive(task.link, chunk, event, derived)
            for output in range(outputs):
                gradients.by_row[start + output] = derived[SLOPE, output]
        backward(shape, weights, activations, gradients, outputs)
        for at in range(len(of_weights)):
            of_weights[at] += gradients.weights[at]
        for row, event in enumerate(events):
            start = row * shape.activations
            pass_back_products(shape, activations, gradients.by_row, start)
            for at in features_in(chunk, event * outputs):
                index, group = task.columns[chunk.indices[at]], chunk.groups[at]
                if is_embedded(shape, group, index):
                    own, field = (
                        embedding_row(shape, index),
                        start + shape.entrances[group]["field"] * WIDTH,
                    )
                    weight = embedding_weight(shape, embeddings, own, group, chunk.values[at], -1.0)
                    for column in range(WIDTH):
                        of_embeddings[own, column] += weight * gradients.by_row[field + column]
