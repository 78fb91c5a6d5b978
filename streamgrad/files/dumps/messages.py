"""Kafka messages as columns."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.events.time_order import in_time_order
from streamgrad.jit import Array

NO_TIMESTAMP = -1
_MOST_HELD = 100_000


class Messages(NamedTuple):
    """Each column is an array; `keys`, `headers` and `values` hold objects or None."""

    topics: Array  # positions in a list of names
    partitions: Array
    offsets: Array
    timestamps: Array
    keys: Array
    headers: Array
    values: Array

    @classmethod
    def of(cls, *columns: Sequence[Any]) -> Self:
        numbers = (np.array(column, np.int64) for column in columns[:4])
        return cls(*numbers, *(np.fromiter(column, object, len(column)) for column in columns[4:]))

    @property
    def size(self) -> int:
        return len(self.offsets)

    def take(self, which: slice | Array) -> "Messages":
        return Messages(*(column[which] for column in self))


def by_timestamps(partitions: Iterable[Iterator[Messages]]) -> Iterator[Messages]:
    timed = ((_with_times(block) for block in blocks) for blocks in partitions)
    return (Messages(*run.columns) for run in in_time_order(timed, _MOST_HELD))


def _with_times(block: Messages) -> tuple[Array, Messages]:
    return np.where(block.timestamps == NO_TIMESTAMP, np.nan, block.timestamps), block
