"""A worker's latest events, which the network rehearses. They are never stored or sent."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamgrad.events.reasons import MAX_FEATURES, OK
from streamgrad.features.rows import OFFSET, SPARE_FEATURES, Rows
from streamgrad.jit import Array, inlined, kernel, unsigned

REMEMBERED_EVENTS = 1 << 17
_MAX_FEATURES = 7_000_000  # 112 MB

FEATURE = np.dtype([("index", "u4"), ("group", "u4"), ("value", "f4"), ("part", "f4")])
# An event's features start at `position`, counted as if the ring had no end.
EVENT = np.dtype(
    [("position", "i8"), ("size", "i8"), ("label", "f8")]
    + [(name, "f4") for name in ("offset", "weight", "slope", "curvature")]
)
OLDEST, NEXT, _POSITION = range(3)


class Memory(NamedTuple):
    """Event n, from `cursors[OLDEST]` up to `cursors[NEXT]`, is at n modulo `REMEMBERED_EVENTS`."""

    events: Array
    features: Array
    cursors: Array

    @classmethod
    def empty(cls) -> Self:
        features = np.zeros(_MAX_FEATURES + MAX_FEATURES + SPARE_FEATURES, FEATURE)
        return cls(np.zeros(REMEMBERED_EVENTS, EVENT), features, np.zeros(3, np.int64))

    @property
    def held(self) -> range:
        return range(self.cursors[OLDEST], self.cursors[NEXT])

    def keep_latest(self, count: int) -> None:
        self.cursors[OLDEST] = max(self.cursors[OLDEST], self.cursors[NEXT] - count)


@inlined
def event_at(memory: Memory, number: int) -> Any:
    return memory.events[number & (REMEMBERED_EVENTS - 1)]


@inlined
def places_of(event: Any) -> range:
    """Of its features."""
    start = unsigned(event["position"] % _MAX_FEATURES)
    return range(start, start + unsigned(event["size"]))


@kernel
def remember(memory: Memory, rows: Rows, parts: Array, weights: Array, residuals: Array) -> None:
    cursors = memory.cursors
    for row in range(len(rows.status)):
        if rows.status[row] != OK:
            continue
        first, event = rows.bounds[row] + 1, event_at(memory, cursors[NEXT])  # past the intercept
        event["position"], event["size"] = cursors[_POSITION], rows.bounds[row + 1] - first
        event["label"], event["offset"] = rows.labels[row], rows.numbers[row, OFFSET]
        event["weight"], event["slope"], event["curvature"] = (
            weights[row],
            residuals[0, row],
            residuals[1, row],
        )
        for number, place in enumerate(places_of(event)):
            feature, at = memory.features[place], unsigned(first + number)
            feature["index"], feature["group"] = rows.indices[at], rows.groups[at]
            feature["value"], feature["part"] = rows.values[at], parts[at]
        cursors[_POSITION] += event["size"]
        cursors[NEXT] += 1
        cursors[OLDEST] = max(cursors[OLDEST], cursors[NEXT] - REMEMBERED_EVENTS)
        while event_at(memory, cursors[OLDEST])["position"] < cursors[_POSITION] - _MAX_FEATURES:
            cursors[OLDEST] += 1
