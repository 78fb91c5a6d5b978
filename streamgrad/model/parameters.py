"""The published weights."""

import numpy as np

from streamgrad.errors import ModelError
from streamgrad.jit import Array, inlined, kernel, prefetch

# `gain` is in 256ths and wraps: only its differences matter, and they stay exact at any age.
_STATE = [("weight", "<f4"), ("squares", "<f4"), ("gain", "<u4"), ("trace", "<f4")]
SLOT = np.dtype(_STATE)
ENTRY = np.dtype([("index", "<u4"), *_STATE])
GAIN_UNITS = 256.0
LOOK_AHEAD = 24  # entries between a prefetch and its use


class WeightTable:
    def __init__(self, size: int) -> None:
        self.slots = np.zeros(size, SLOT)
        self.values = self.slots["weight"]

    def __len__(self) -> int:
        return len(self.slots)

    def write(self, entries: Array) -> None:
        if not _write(self.slots, entries):
            raise ModelError("a stored weight lies outside the model's table")

    def count_used(self) -> int:
        return _list_used(self.slots, np.empty(0, ENTRY))

    def entries(self) -> Array:
        """Every weight that is in use, in order."""
        entries = np.empty(self.count_used(), ENTRY)
        _list_used(self.slots, entries)
        return entries


@inlined
def copy_state(source: Array, source_at: int, target: Array, target_at: int) -> None:
    old, new = source[source_at], target[target_at]
    new["weight"], new["squares"] = old["weight"], old["squares"]
    new["gain"], new["trace"] = old["gain"], old["trace"]


@kernel
def _write(slots: Array, entries: Array) -> bool:
    for at in range(len(entries)):
        prefetch(slots, entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"])
        if entries[at]["index"] >= len(slots):
            return False
        copy_state(entries, at, slots, entries[at]["index"])
    return True


@kernel
def _list_used(slots: Array, entries: Array) -> int:
    count = 0
    for index in range(len(slots)):
        if count < len(entries):
            entries[count]["index"] = index
            copy_state(slots, index, entries, count)
        slot = slots[index]
        count += (slot["gain"] != 0) | (slot["weight"] != 0) | (slot["squares"] != 0)
    return count
