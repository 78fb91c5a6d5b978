"""Merges partitions by their events' times. Each partition's own order is kept.

Times may be missing, a little out of order, or wild, so each event gets a *key*: its time, mended
by its neighbours' so that keys rise along the partition.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamgrad.jit import Array, inlined, kernel

_NEIGHBOURS = 5


class Run(NamedTuple):
    """Events as columns."""

    keys: Array
    columns: tuple[Array, ...]

    def take(self, which: slice | Array) -> "Run":
        return Run(self.keys[which], tuple(column[which] for column in self.columns))


class Queue:
    """What has been read of one partition, and not yet merged."""

    def __init__(self) -> None:
        self.runs: deque[Run] = deque()
        self.size = 0
        self.latest = -math.inf  # a key near the end, which no wild time has raised
        self._recent = np.full(_NEIGHBOURS, -math.inf)

    def add(self, times: Array, columns: tuple[Array, ...]) -> None:
        """`times` are milliseconds, or NaN."""
        self.latest = _mend(times, self._recent, keys := np.empty(len(times)))
        for run in reversed(self.runs):  # an event is no later than any that follows it
            if run.keys[-1] <= keys[0]:
                break
            np.minimum(run.keys, keys[0], out=run.keys)
        self.runs.append(Run(keys, columns))
        self.size += len(keys)

    def pop_before(self, key: float) -> list[Run]:
        popped = []
        while self.runs and self.runs[0].keys[0] < key:
            run = self.runs.popleft()
            if run.keys[-1] >= key:
                count = run.keys.searchsorted(key)
                self.runs.appendleft(run.take(slice(count, None)))
                run = run.take(slice(count))
            popped.append(run)
            self.size -= len(run.keys)
        return popped


def merge_before(queues: Iterable[Queue], key: float) -> Run | None:
    """Events that tie are spread evenly among each other, however many each partition has."""
    by_queue = [runs for queue in queues if (runs := queue.pop_before(key))]
    if not by_queue:
        return None
    runs = [run for of_queue in by_queue for run in of_queue]
    keys = np.concatenate([run.keys for run in runs])
    joined = Run(keys, tuple(map(np.concatenate, zip(*(run.columns for run in runs), strict=True))))
    if len(by_queue) == 1:
        return joined
    ends = np.cumsum([sum(len(run.keys) for run in of_queue) for of_queue in by_queue])
    _spread_ties(keys, ends, places := np.empty(len(keys)))
    return joined.take(np.argsort(places, kind="stable"))


def in_time_order(
    partitions: Iterable[Iterator[tuple[Array, tuple[Array, ...]]]], most_held: int
) -> Iterator[Run]:
    """Of partitions that give their times and columns a block at a time, when asked."""
    unread = {Queue(): blocks for blocks in partitions}
    queues = list(unread)
    while unread:
        earliest = min(unread, key=lambda queue: queue.latest)
        if earliest.size > most_held and (tied := merge_before(queues, earliest.latest + 1)):
            yield tied
        if (block := next(unread[earliest], None)) is None:
            del unread[earliest]
        else:
            earliest.add(*block)
        if merged := merge_before(
            queues, min((queue.latest for queue in unread), default=math.inf)
        ):
            yield merged


@kernel
def _mend(times: Array, recent: Array, keys: Array) -> float:
    """No key is below the median of the times before it, nor above a key after it.

    Events without a time lie evenly between the others. Gives the third last key of those.
    """
    for at in range(len(times)):
        keys[at] = math.nan
        if abs(times[at]) < 1e18:
            keys[at] = max(np.floor(times[at]), _median(recent))
            for place in range(_NEIGHBOURS - 1):
                recent[place] = recent[place + 1]
            recent[_NEIGHBOURS - 1] = np.floor(times[at])
    after, known = len(times), 0  # the next event with a time
    later = sure = max(_median(recent), 0.0)
    for at in range(len(times) - 1, -1, -1):
        if keys[at] == keys[at]:
            key = min(keys[at], later) if known else keys[at]
            step = (later - key) / (after - at) if known else 0.0
            for between in range(at, after):
                keys[between] = np.floor(key + step * (between - at))
            after, later, known = at, key, known + 1
            sure = key if known <= 3 else sure
    for at in range(after):
        keys[at] = later
    return sure


@inlined
def _median(five: Array) -> float:
    a, b, c, d, e = five[0], five[1], five[2], five[3], five[4]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), e))  # type: ignore[no-any-return]


@kernel
def _spread_ties(keys: Array, ends: Array, places: Array) -> None:
    start = 0
    for end in ends:
        while start < end:
            stop = start + 1
            while stop < end and keys[stop] == keys[start]:
                stop += 1
            for at in range(start, stop):
                places[at] = keys[at] - keys[0] + (at - start + 0.5) / (stop - start)
            start = stop
