"""Sparse rows, and the kernel helpers that append features and tokens to them."""

from typing import NamedTuple

from streamgrad.features.layout import UNUSED, Scratch, Tables
from streamgrad.jit import Array, inlined, shift_right, unsigned

FIRST, COUNT = 0, 1  # columns of `Scratch.lists`
END_OF_LIST = -1
OFFSET = -2  # the column of `Rows.numbers` with the logarithm of the exposure
SPARE_FEATURES = 192  # after the last row, so that kernels can prefetch so far ahead unchecked
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64  # spreads names that differ only in their low bits


class Rows(NamedTuple):
    """Event i has the features `bounds[i]:bounds[i + 1]`; none if `status[i]` is not OK."""

    bounds: Array
    indices: Array
    values: Array
    groups: Array
    labels: Array  # 0 or 1, a class's number, or a number in the data's own units
    weights: Array
    status: Array
    culprits: Array  # the field that the status speaks of
    numbers: Array  # each number before scaling, or NaN; then the offset, and the label

    def part(self, start: int, stop: int) -> "Rows":
        by_event = (array[start:stop] for array in self[4:])
        return Rows(
            self.bounds[start : stop + 1], self.indices, self.values, self.groups, *by_event
        )


@inlined
def put_feature(rows: Rows, count: int, index: int, value: float, group: int) -> int:
    at = unsigned(count)
    rows.indices[at], rows.values[at], rows.groups[at] = index, value, group
    return count + 1


@inlined
def put_hashed(tables: Tables, rows: Rows, count: int, name: int, value: float, group: int) -> int:
    if group == UNUSED:
        return count
    index = tables.first_hashed + shift_right(name * _GOLDEN_RATIO, 64 - tables.bits)
    return put_feature(rows, count, index, value, group)


@inlined
def put_token(scratch: Scratch, count: int, token_list: int, name: int, value: float) -> int:
    """Keep a value for the crosses and overlaps that read `token_list`."""
    if token_list == UNUSED:
        return count
    token = scratch.tokens[count]
    token["hash"], token["value"], token["next"] = name, value, scratch.lists[token_list, FIRST]
    scratch.lists[token_list, FIRST] = count
    scratch.lists[token_list, COUNT] += 1
    return count + 1
