"""Fits a network beside a fitted linear model, for as long as held-out rows gain by the two."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streamgrad.jit import Array
from streamgrad.learners.family import ByBlock
from streamgrad.learners.network.family import NetworkFamily
from streamgrad.learners.network.inputs import embedding_row
from streamgrad.learners.network.shape import DENSE, EMBEDDINGS, MAX_VECTOR_SQUARES, TILE, WIDTH
from streamgrad.training.batch.descent import MeanCost, Point, Stopping, descent_from
from streamgrad.training.batch.network_sums import SHARES, NetworkTask
from streamgrad.training.batch.objective import Solution

_FEWEST_ROWS = 500
_FEWEST_USES = 10  # of an embedding
_PATIENCE = 30  # steps
_LEAST_GAIN = 0.0005
_PENALTY = 2.0  # in rows


class NetworkFit(NamedTuple):
    entries: ByBlock
    share: float
    steps: int


def fit_network(
    family: NetworkFamily, costs: MeanCost, linear: Solution, steps_kept: int, stopping: Stopping
) -> NetworkFit:
    if costs.rows < _FEWEST_ROWS:
        return NetworkFit({}, 0.0, 0)
    shape, columns = family.shape, costs.columns
    uses = np.bincount(embedding_row.py_func(shape, columns), costs.uses)  # type: ignore[attr-defined]
    rows = np.flatnonzero(uses >= _FEWEST_USES)
    task = NetworkTask(shape, costs.link, columns, linear.weights, rows, uses[rows])
    weights = shape.first_weights()
    for tile in weights[: shape.layers["first"][1]].reshape(-1, shape.layers["inputs"][0], TILE):
        tile[shape.linear_inputs] = 0  # they get no gradient, so they stay out of the predictions
    start = np.append(weights, np.random.RandomState(0).uniform(-0.1, 0.1, len(rows) * WIDTH))
    penalties = np.full(len(start), _PENALTY * costs.loss.dispersion(linear.cost) / costs.rows)
    scales = np.append(np.ones(weights.size), np.repeat(np.sqrt(costs.rows / uses[rows]), WIDTH))
    held_out = np.zeros(len(SHARES))  # at the latest point

    def at(parameters: Array) -> Point:
        sums, held_out[:] = np.split(
            costs.shards.sum(partial(task.sum, parameters)), [-len(SHARES)]
        )
        return Point.of(parameters, penalties, sums, costs.total_weight)

    precondition = partial(np.multiply, scales)
    best, share, steps, least = start, 0.0, 0, math.inf
    for step, (point, _) in enumerate(
        descent_from(at(start), at, steps_kept, lambda *_: precondition)
    ):
        if held_out.min() < min(least, held_out[0]) * (1 - _LEAST_GAIN):
            best, share, steps, least = (
                point.weights,
                SHARES[held_out.argmin()],
                step,
                held_out.min(),
            )
        if step - steps >= _PATIENCE or step >= stopping.iterations:
            break
        stopping.on_step(step / stopping.iterations)
    return NetworkFit(_entries(task, best) if share else {}, float(share), steps if share else 0)


def _entries(task: NetworkTask, parameters: Array) -> ByBlock:
    """As if it had learned online, so that it can go on doing so."""
    embeddings, dense = (
        np.zeros(count, block.types.entry)
        for count, block in zip(
            (len(task.rows), task.shape.dense_rows), task.shape.blocks, strict=True
        )
    )
    weights, vectors = np.split(parameters, [len(dense) * TILE])
    weights, uses = weights.reshape(-1, TILE), np.minimum(task.uses, 1e6)
    dense["index"], dense["values"] = (
        range(len(dense)),
        np.hstack([weights, weights, np.ones_like(weights), np.zeros_like(weights)]),
    )
    squares = np.minimum(uses / 100, MAX_VECTOR_SQUARES)
    embeddings["index"], embeddings["values"] = (
        task.rows,
        np.column_stack([vectors.reshape(-1, WIDTH), squares, uses]),
    )
    return {EMBEDDINGS: embeddings, DENSE: dense}
