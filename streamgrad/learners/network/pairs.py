"""Pairs of fields that get a linear weight for each combination of their values.

A pair is two groups of features. Of a number's knots, the nearer one is its value.
"""

from typing import NamedTuple, Self

import numpy as np

from streamgrad.events.text import mix
from streamgrad.features.rows import SPARE_FEATURES, Rows, put_feature
from streamgrad.jit import Array, choose, inlined, kernel, shift_right, signed, unsigned
from streamgrad.learners.network.shape import Shape

MAX_PAIRS = 16
PAIRABLE = ("categorical", "hour", "weekday", "knots", "value")


class Pairs(NamedTuple):
    groups: Array  # two for each pair in use
    first_group: int  # of the pairs' own weights, and the count of all other groups
    first_hashed: int
    bits: int
    tokens: Array  # room for one row's value of each group

    @classmethod
    def of(cls, shape: Shape, bits: int, found: Array) -> Self:
        others = len(shape.entrances) - MAX_PAIRS
        groups = found[:, :2].astype(np.int64)
        return cls(groups, others, shape.first_hashed, bits, np.zeros(others, np.int64))


@inlined
def note_token(tokens: Array, index: int, group: int, value: float) -> None:
    tokens[group] = choose(value >= 0.5, signed(index), tokens[group])


@inlined
def find_tokens(pairs: Pairs, rows: Rows, row: int) -> None:
    if len(pairs.groups):
        for pair in range(len(pairs.groups)):
            pairs.tokens[pairs.groups[pair, 0]] = pairs.tokens[pairs.groups[pair, 1]] = 0
        for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
            note_token(pairs.tokens, rows.indices[at], rows.groups[at], rows.values[at])


@inlined
def pair_hash(first: int, second: int) -> int:
    return mix(first + (second << 32))


@inlined
def pair_index(pairs: Pairs, pair: int) -> int:
    """Of its weight, after `find_tokens`; or 0 if the row lacks one of the two."""
    first, second = pairs.tokens[pairs.groups[pair, 0]], pairs.tokens[pairs.groups[pair, 1]]
    index = pairs.first_hashed + shift_right(pair_hash(first, second), 64 - pairs.bits)
    return index if first and second else 0


def with_pairs(pairs: Pairs, rows: Rows) -> Rows:
    """The same rows, with features of their own, which start at 0."""
    room = rows.bounds[-1] - rows.bounds[0] + len(pairs.groups) * len(rows.status) + SPARE_FEATURES
    paired = rows._replace(
        bounds=np.empty_like(rows.bounds),
        indices=np.empty(room, np.uint32),
        values=np.empty(room),
        groups=np.empty(room, np.uint16),
    )
    _add_pairs(pairs, rows, paired)
    return paired


@kernel
def _add_pairs(pairs: Pairs, rows: Rows, paired: Rows) -> None:
    paired.bounds[0] = count = signed(0)
    for row in range(len(rows.status)):
        for at in range(unsigned(rows.bounds[row]), unsigned(rows.bounds[row + 1])):
            count = put_feature(paired, count, rows.indices[at], rows.values[at], rows.groups[at])
        find_tokens(pairs, rows, row)
        for pair in range(len(pairs.groups)):
            index = pair_index(pairs, pair)
            if index:
                count = put_feature(paired, count, index, 1.0, pairs.first_group + pair)
        paired.bounds[row + 1] = count
