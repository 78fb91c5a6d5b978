"""Merges workers' changes into the weights: a sum where gains are small, a mean where large."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgrad.jit import Array, inlined, kernel, prefetch
from streamgrad.model.parameters import ENTRY, GAIN_UNITS, LOOK_AHEAD, WeightTable, copy_state

MAX_SQUARES = 1000.0  # so that steps never shrink to nothing
_MAX_GAIN = 1e5  # so that many workers' gains cannot wrap the total within one sync

# A weight before and after one worker's work, and the gain of that work.
CHANGE = np.dtype(
    [("index", "<u4"), ("gain_before", "<u4"), ("gain", "<f4")]
    + [(name + when, "<f4") for name in ("weight", "squares", "trace") for when in ("_before", "")]
)


class Merger:
    """Computes new entries, and leaves the table as it is: the commit may yet lose its race."""

    def __init__(self, averages: bool) -> None:
        self._averages = averages
        self._positions = np.empty(0, np.uint32)

    def begin(self, table: WeightTable, changes: Sequence[Array]) -> None:
        self._table, self._count = table, 0
        self._entries = np.empty(sum(map(len, changes)), ENTRY)
        self._may_repeat = len(changes) > 1
        if len(self._positions) != len(table):
            self._positions = np.zeros(len(table), np.uint32)

    def add(self, changes: Array, share: float) -> bool:
        """Merge one partial's changes, unless they are unsound."""
        if not _are_sound(changes, len(self._table)):
            return False
        positions = self._positions if self._may_repeat else self._positions[:0]
        share = share if self._averages else 0.0
        self._count = _merge(
            self._table.slots, changes, share, positions, self._entries, self._count
        )
        return True

    def entries(self) -> Array:
        return self._entries[: self._count]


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


@kernel
def _are_sound(changes: Array, weights: int) -> bool:
    sound = True
    for change in changes:
        after = abs(change["weight"]) + abs(change["trace"]) + abs(change["squares"])
        before = abs(change["weight_before"]) + abs(change["trace_before"])
        size = after + before + abs(change["squares_before"]) + abs(change["gain"])
        sound &= (change["index"] < weights) & (size < 1e36)
    return sound


@kernel
def _merge(
    slots: Array, changes: Array, share: float, positions: Array, entries: Array, count: int
) -> int:
    """A `share` above 0 asks for plain averaging. `positions` finds the entries so far."""
    for at in range(len(changes)):
        ahead = changes[min(at + LOOK_AHEAD, len(changes) - 1)]["index"]
        prefetch(slots, ahead)
        change, position = changes[at], count
        index = change["index"]
        if len(positions):
            prefetch(positions, ahead)
            # What earlier merges left in `positions` fails this check, so it is never cleared.
            if positions[index] < count and entries[positions[index]]["index"] == index:
                position = positions[index]
            positions[index] = position
        if position == count:
            entries[count]["index"] = index
            copy_state(slots, index, entries, count)
            count += 1
        entry, ours = entries[position], min(np.float64(change["gain"]), _MAX_GAIN)
        theirs = np.uint32(entry["gain"] - change["gain_before"]) / GAIN_UNITS
        entry["gain"] += np.uint32(ours * GAIN_UNITS) + np.uint32(1)
        if theirs == 0 and (share == 0 or share == 1):
            entry["weight"], entry["squares"] = change["weight"], change["squares"]
            entry["trace"] = change["trace"]
            continue
        parts = (share, 1.0) if share else merge_parts(ours, theirs)
        entry["weight"] = blend(change["weight_before"], change["weight"], entry["weight"], parts)
        entry["trace"] = blend(change["trace_before"], change["trace"], entry["trace"], parts)
        squares = entry["squares"] + (change["squares"] - change["squares_before"])
        entry["squares"] = min(max(squares, 0.0), MAX_SQUARES)
    return count
