"""Blocks: the named tables that a model's parameters lie in.

The protocol, snapshots and files move a block's rows without knowing what they mean. A row that is
all zero is unused, and is never stored. Beside its columns a row has a *gain*: how far learning has
pulled it. The merge weighs workers' changes by that.
"""

import math
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.jit import Array, inlined, unsigned

LEAST_GAIN = 1e-12  # marks a row as touched
_LINE_FLOATS = 16  # rows start at a line of the cache; or their columns do, if those fill one


class Column(NamedTuple):
    name: str
    width: int = 1
    # Changes are blended by their gains. With this they are added, up to so much.
    adds_up_to: float | None = None
    is_averaged: bool = False  # by the gains, however small they are


class RowTypes(NamedTuple):
    slot: np.dtype[np.void]  # a published row. Its gain is in 256ths and wraps
    entry: np.dtype[np.void]  # the same, with its place
    change: np.dtype[np.void]  # a row before and after one worker's work, and that work's gain


@cache
def row_types(width: int) -> RowTypes:
    index, floats = ("index", "<u4"), ("<f4", (width,))
    slot: list[Any] = [("gain", "<u4"), ("values", *floats)]
    change: list[Any] = [("gain_before", "<u4"), ("gain", "<f4")]
    change += [("before", *floats), ("values", *floats)]
    return RowTypes(np.dtype(slot), np.dtype([index, *slot]), np.dtype([index, *change]))


class Block(NamedTuple):
    name: str
    rows: int
    columns: tuple[Column, ...]
    spare: int = 0  # further floats of a working row, which stay with the worker

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def types(self) -> RowTypes:
        return row_types(self.width)


class WorkingBlock(NamedTuple):
    """A worker's own copy of a block. A row is its gain since the last sync, then its columns."""

    floats: Array  # of all rows
    touched: Array  # the rows with a gain,
    touches: Array  # and how many they are
    stride: int

    @classmethod
    def of(cls, block: Block) -> Self:
        stride = 1 + block.width + block.spare
        floats = np.zeros(block.rows * stride + _LINE_FLOATS, np.float32)
        first = floats.ctypes.data // 4 + (block.width >= _LINE_FLOATS)
        floats = floats[-first % _LINE_FLOATS :][: block.rows * stride]
        return cls(floats, np.empty(block.rows + 1, np.uint32), np.zeros(1, np.int64), stride)

    @property
    def rows(self) -> Array:
        return self.floats.reshape(-1, self.stride)


@inlined
def note_touch(block: WorkingBlock, count: int, row: int, gain_so_far: float) -> int:
    """Call before adding to a row's gain; gives the new count, which the caller stores."""
    block.touched[unsigned(count)] = row
    return count + (gain_so_far <= 0)


@inlined
def merge_parts(ours: float, theirs: float) -> tuple[float, float]:
    """q(a) / q(a + b) and q(b) / q(a + b), for gains a and b, where q(x) = x / (1 - exp(-x))."""
    a, b = max(ours, 1e-6), max(theirs, 1e-6)
    pulled_a, pulled_b = 1 - math.exp(-a), 1 - math.exp(-b)
    per_gain = (pulled_a + pulled_b - pulled_a * pulled_b) / (a + b)
    return a / pulled_a * per_gain, b / pulled_b * per_gain


@inlined
def blend(start: Any, ours: Any, theirs: Any, parts: tuple[float, float]) -> Any:
    return start + parts[0] * (ours - start) + parts[1] * (theirs - start)
