"""The network's sizes, its blocks, and where each group of features enters it.

Its input is an embedding for each field, then the sum of their pairwise products, then single
numbers: each scaled number, and what the linear model makes of each other field. A 1 comes last.
"""

from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.features.layout import UNUSED
from streamgrad.jit import Array
from streamgrad.learners.blocks import Block, Column
from streamgrad.learners.linear.family import LinearFamily

EMBEDDINGS, DENSE = "embeddings", "dense"
WIDTH = 8  # of an embedding
TILE = 32  # a row of the dense block has one input's weights for so many units
MAX_VECTOR_SQUARES = 1000.0
EMBEDDING_COLUMNS = (
    Column("vector", WIDTH),
    Column("squares", adds_up_to=MAX_VECTOR_SQUARES),
    Column("uses", adds_up_to=1e6),
)
# Steps move the weights. Their running average is steadier, and is what predicts.
DENSE_COLUMNS = (
    Column("weights", TILE, is_averaged=True),
    Column("average", TILE, is_averaged=True),
    Column("squares", TILE, is_averaged=True),
    Column("velocity", TILE, is_averaged=True),
)
# Places in a row, which starts with its gain.
VECTOR, VECTOR_SQUARES, USES, STAMP = 1, 1 + WIDTH, 2 + WIDTH, 3 + WIDTH
WEIGHTS, AVERAGE, DENSE_SQUARES, VELOCITY = range(1, 4 * TILE, TILE)

ENTRANCE = np.dtype([("field", "i2"), ("single", "i2"), ("is_number", "i4"), ("scale", "f4")])
# A layer's first row in the dense block, and where its inputs lie among a row's activations.
LAYER = np.dtype([(name, "i8") for name in ("first", "start", "inputs", "units")])

_MOST_FIELDS, _MOST_SINGLES = 64, 128  # further ones share places
_FEW_FIELDS = 24  # which leave time for a wider layer
_WORD_SCALE = 0.2
_NEVER_AGAIN = ("date", "date and hour", "pair")  # or too rare for an embedding


class Shape(NamedTuple):
    entrances: Array  # by group
    layers: Array
    fields: int
    activations: int  # of one row
    first_hashed: int
    hashed_rows: int  # of the embeddings

    @classmethod
    def of(cls, linear: LinearFamily) -> Self:
        spec, entrances = linear.spec, np.zeros(len(linear.group_names), ENTRANCE)
        fields: dict[object, int] = {}
        singles = 0
        for entrance, (kind, names) in zip(entrances, linear.group_names, strict=True):
            entrance["field"] = entrance["single"] = UNUSED
            entrance["is_number"] = kind in ("numeric", "linear")
            entrance["scale"] = _WORD_SCALE if kind == "text" else 1.0
            if kind not in (*_NEVER_AGAIN, "intercept"):
                key = names, "numeric" if kind in ("knots", "value") else kind
                entrance["field"] = fields.setdefault(key, len(fields)) % _MOST_FIELDS
            if entrance["is_number"] or not (kind in ("knots", "intercept") or spec.has_classes):
                entrance["single"] = 0
        has_single = entrances["single"] == 0
        for is_number in (0, 1):
            own = np.flatnonzero(has_single & (entrances["is_number"] == is_number))
            entrances["single"][own] = singles + np.arange(len(own)) % _MOST_SINGLES
            singles += min(len(own), _MOST_SINGLES)
        count = min(len(fields), _MOST_FIELDS)
        inputs = -(-((count + 1) * WIDTH + singles + 1) // 16) * 16
        sizes = [inputs, 128 if count <= _FEW_FIELDS else 64]
        sizes += [2 * TILE, MAX_CLASSES] if spec.has_classes else [TILE, TILE]
        layers, first, start = np.zeros(len(sizes) - 1, LAYER), 0, 0
        for number, (size, units) in enumerate(pairwise(sizes)):
            layers[number] = first, start, size, units
            first, start = first + size * units // TILE, start + size
        rows = 1 << max(spec.bits - 4, min(spec.bits, 14))
        return cls(entrances, layers, count, sum(sizes), linear.first_hashed, rows)

    @property
    def dense_rows(self) -> int:
        return int(self.layers["inputs"] @ self.layers["units"]) // TILE

    @property
    def linear_inputs(self) -> Array:
        """The places of what the linear model makes of fields."""
        singles, is_number = self.entrances["single"], self.entrances["is_number"] > 0
        return (self.fields + 1) * WIDTH + singles[(singles >= 0) & ~is_number]  # type: ignore[no-any-return]

    @property
    def blocks(self) -> tuple[Block, Block]:
        return (
            Block(EMBEDDINGS, self.first_hashed + self.hashed_rows, EMBEDDING_COLUMNS, spare=5),
            Block(DENSE, self.dense_rows, DENSE_COLUMNS, spare=15),
        )

    def first_weights(self) -> Array:
        """Random, but the same everywhere."""
        spreads = (2 * self.fields + 4) ** -0.5, (2 / self.layers["inputs"][1]) ** 0.5, 0.03
        by_row = np.repeat(spreads, self.layers["inputs"] * self.layers["units"] // TILE)
        noise = np.random.RandomState(0).standard_normal((self.dense_rows, TILE))
        return (by_row[:, None] * noise).astype(np.float32)  # type: ignore[no-any-return]


class Matrix(NamedTuple):
    """Rows of floats in a flat array. Column c of row r is at `start + r * stride + c`."""

    floats: Array
    stride: int
    start: int = 0


def aligned_zeros(count: int) -> Array:
    floats = np.zeros(count + 16, np.float32)
    return floats[-(floats.ctypes.data // 4) % 16 :][:count]
