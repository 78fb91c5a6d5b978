"""The linear family's one block, and how it scores a row."""

from typing import NamedTuple

import numpy as np

from streamgrad.features.rows import SPARE_FEATURES, Rows
from streamgrad.jit import Array, implements, prefetch, unsigned
from streamgrad.learners.blocks import Column
from streamgrad.learners.scoring import row_total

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
    trust: float = 1.0  # see `calibration.py`
    bias: float = 0.0


@implements(row_total, Weights)
def _weighted_sum(predictor: Weights, rows: Rows, row: int) -> float:
    weights, total = predictor.values, 0.0
    stride = unsigned(weights.strides[0] // weights.itemsize)
    for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
        prefetch(weights, rows.indices[at + unsigned(SPARE_FEATURES)] * stride)
        total += weights[rows.indices[at]] * rows.values[at]
    return predictor.trust * total + predictor.bias
