"""The linear family's one block, and how it scores a row."""

from typing import Any, NamedTuple

import numpy as np

from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import Array, implements, inlined, prefetch, signed, unsigned
from streamgrad.learners.blocks import Column
from streamgrad.learners.scoring import fill_totals

BLOCK = "linear"
MAX_SQUARES = 1000.0  # so that steps never shrink to nothing
COLUMNS = (
    Column("weight"),
    Column("squares", adds_up_to=MAX_SQUARES),
    Column("trace", is_averaged=True),
)
# A working row, or *slot*. The old weight and trace are those of a delay ago.
GAIN, WEIGHT, SQUARES, TRACE, OLD_WEIGHT, OLD_TRACE, LAST_USE = map(np.uint64, range(7))
SLOT_FLOATS = np.uint64(8)


class Weights(NamedTuple):
    values: Array
    first_hashed: int
    trust: float = 1.0  # see `calibration.py`
    bias: float = 0.0


@inlined
def class_index(index: Any, output: Any, first_hashed: int, size: int) -> Any:
    """Where a feature's weight for one class lies. Past the first, they are hashed side by side."""
    moved = first_hashed + ((index * 2654435761 + output) & (size - first_hashed - 1))
    return index + (output > 0) * (moved - index)


@inlined
def weight_of(predictor: Weights, index: int, output: int) -> float:
    weights = predictor.values
    return weights[class_index(signed(index), output, predictor.first_hashed, len(weights))]  # type: ignore[no-any-return]


@inlined
def weighted_sum(predictor: Weights, rows: Rows, row: int, output: int) -> float:
    weights, total = predictor.values, 0.0
    stride = unsigned(weights.strides[0] // weights.itemsize)
    features = range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1]))
    if output:
        for at in features:
            total += weight_of(predictor, rows.indices[at], output) * rows.values[at]
        return total
    for at in features:
        prefetch(weights, rows.indices[at + unsigned(SPARE_FEATURES)] * stride)
        total += weights[rows.indices[at]] * rows.values[at]
    return total


@implements(fill_totals, Weights)
def _fill_totals(predictor: Weights, rows: Rows, chosen: range, scored: Array) -> None:
    for row in chosen:
        for output in range(len(scored) - 1):
            scored[output, row] = (
                predictor.trust * weighted_sum(predictor, rows, row, output) + predictor.bias
            )
