"""Kafka messages as columns, and the order in which those of several partitions happened."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.jit import Array

NO_TIMESTAMP = -1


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

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.offsets)

    def take(self, which: slice | Array) -> "Messages":
        return Messages(*(column[which] for column in self))


class _Queue:
    """What has been read of one partition. Its clock is the latest timestamp so far."""

    def __init__(self, blocks: Iterator[Messages]) -> None:
        self._blocks = blocks
        self._latest = NO_TIMESTAMP
        self._enough = 1
        self.held = Messages.of(*[[]] * len(Messages._fields))
        self.clock = np.zeros(0, np.int64)
        self.has_more = True

    def refill(self) -> None:
        while self.has_more and self.held.size < self._enough:
            if (block := next(self._blocks, None)) is None:
                self.has_more = False
                return
            clock = np.maximum(np.maximum.accumulate(block.timestamps), self._latest)
            self.held, self.clock = Messages.join([self.held, block]), np.append(self.clock, clock)
            self._latest, self._enough = clock[-1], block.size

    def pop_through(self, last: tuple[int, int, int] | None, rank: int) -> tuple[Messages, Array]:
        """Take the messages whose (clock, offset, rank) is at most `last`."""
        count = self.held.size
        if last is not None:
            first, stop = np.searchsorted(self.clock, [last[0], last[0] + 1])
            count = first + np.searchsorted(
                self.held.offsets[first:stop], last[1] + (rank <= last[2])
            )
        popped = self.held.take(slice(count)), self.clock[:count]
        self.held, self.clock = self.held.take(slice(count, None)), self.clock[count:]
        return popped


def in_time_order(partitions: Iterable[Iterator[Messages]]) -> Iterator[Messages]:
    """Merge partitions, each in its own order. How they are cut into blocks makes no difference."""
    queues = [_Queue(blocks) for blocks in partitions]
    while True:
        for queue in queues:
            queue.refill()
        if not (queues := [queue for queue in queues if queue.held.size]):
            return
        ends = [
            (int(queue.clock[-1]), int(queue.held.offsets[-1]), rank)
            for rank, queue in enumerate(queues)
            if queue.has_more
        ]
        last = min(ends, default=None)
        parts, clocks = zip(*(q.pop_through(last, n) for n, q in enumerate(queues)), strict=True)
        merged = Messages.join(parts)
        yield merged.take(np.lexsort((merged.offsets, np.concatenate(clocks))))
