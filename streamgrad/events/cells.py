"""Cells: the values that the config asks for, in the one shape that every decoder writes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgrad.jit import MASK_BYTES, Array, inlined

# `key` is the hash of the map keys between the field and the value, or 0.
CELL = np.dtype([("value", "i8"), ("key", "i8"), ("length", "i4"), ("field", "i2"), ("kind", "i2")])

MISSING = -2  # what a cell may turn out to be when it is read
INTEGER = 0
FLOAT = 1  # `value` holds the bits
TIME = 2  # microseconds since 1970, UTC
TEXT = 3  # `length` bytes of the buffer, from `value`
NUMERAL = 4  # as TEXT, but known to be a number

PADDING = bytes(2 * MASK_BYTES)  # so that kernels may load past the end of the last value
CELLS_A_SLICE = 80_000  # of a table, so that a slice is still in the cache when it is featurized


class Cells(NamedTuple):
    """Event i has `cells[bounds[i]:bounds[i + 1]]`, unless `status[i]` gives a reason why not."""

    data: Array
    cells: Array
    bounds: Array
    status: Array


Payloads = Sequence[bytes | None]


@inlined
def put_cell(
    cells: Array, at: int, field: int, key: int, kind: int, value: int, length: int
) -> None:
    cell = cells[at]
    cell["value"] = value
    cell["key"] = key
    cell["length"] = length
    cell["field"] = field
    cell["kind"] = kind


def text_cells(field: int, texts: Sequence[str]) -> tuple[Array, Array]:
    """A buffer and its cells, for values that come from Python."""
    encoded = [text.encode(errors="replace") for text in texts]
    cells = np.zeros(len(encoded), CELL)
    cells["length"] = lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    cells["value"], cells["field"], cells["kind"] = np.cumsum(lengths) - lengths, field, TEXT
    return np.frombuffer(bytearray().join([*encoded, PADDING]), np.uint8), cells
