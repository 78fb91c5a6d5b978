"""The windows' table: for each key, sums that decay with the events' time.

Its size is fixed. A key takes one of a few neighbouring rows, and if all are taken, that of the
key that has been idle longest. Row 0 is the stream's clock.

An outcome first lies in the sums of its *epoch*, half a delay long. It is added to those that are
read once two whole epochs have followed, so that none counts before it could have arrived.
"""

import math
from typing import Any

import numpy as np

from streamgrad.features.computed.lanes import SUMS
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, inlined, low_half, shift_right

_TALLY: list[Any] = [("epoch", "i4"), ("key", "i8"), ("time", "f8"), ("sums", "f8", (SUMS,))]
ROW = np.dtype([("mark", "u4"), *_TALLY])  # the mark is a block's gain
SAVED_ROW = np.dtype([("index", "i8"), ("mark", "u4"), *_TALLY])
LANE_BITS = 0xFF  # of a key

# The clock's `time` is one that the stream has surely reached. Its sums are the latest few times,
# and then the counts of events, and of keys that were pushed out while they still mattered.
CLOCK, RECENT, EVENTS, CROWDED_OUT = 0, 5, 5, 6
DAY_S = 86_400.0

_NEIGHBOURS = 8
_PENDING = SUMS // 2 - 1  # epochs
_WILD_S = 366 * DAY_S


def table_rows(spec: Spec) -> int:
    """Past half full, some keys find all their neighbouring rows taken."""
    return 1 + 2 * spec.window_keys + _NEIGHBOURS


def empty_table(spec: Spec) -> Array:
    return np.zeros(table_rows(spec), ROW)


@inlined
def home_of(table: Array, key: int) -> int:
    return 1 + shift_right(shift_right(key, 32) * (len(table) - 1 - _NEIGHBOURS), 32)  # type: ignore[no-any-return]


@inlined
def find_row(table: Array, key: int) -> int:
    """The key's row; or else the one for it to take."""
    home = oldest = home_of(table, key)
    for index in range(home, home + _NEIGHBOURS):
        if table[index]["key"] == key or table[index]["key"] == 0:
            return index
        oldest = index if table[index]["time"] < table[oldest]["time"] else oldest
    return oldest


@inlined
def copy_tally(source: Any, target: Any) -> None:
    target["epoch"], target["key"], target["time"] = source["epoch"], source["key"], source["time"]
    for at in range(SUMS):
        target["sums"][at] = source["sums"][at]


@inlined
def start_tally(row: Any, key: int, time: float, epoch: int) -> None:
    row["epoch"], row["key"], row["time"] = epoch, key, time
    for at in range(SUMS):
        row["sums"][at] = 0


@inlined
def epochs_between(earlier: int, later: int) -> int:
    return low_half(later - earlier)


@inlined
def advance(row: Any, lane: Any, time: float, epoch: int) -> None:
    """Bring a row up to this time and epoch, unless it is past them."""
    sums, rate, kept = row["sums"], 0.0, 1.0
    if time > row["time"]:
        for at in range(lane["sum_count"]):
            if lane["rates"][at] != rate:
                rate = lane["rates"][at]
                kept = math.exp(max((row["time"] - time) * rate, -200.0))
            sums[at] = sums[at] * kept if abs(sums[at]) > 1e-100 else 0.0
        row["time"] = time
    passed = epochs_between(row["epoch"], epoch)
    if lane["has_outcomes"] and passed > 0:
        for _ in range(min(passed, _PENDING)):
            sums[0], sums[1] = sums[0] + sums[2], sums[1] + sums[3]
            for at in range(2, SUMS):
                sums[at] = sums[at + 2] if at + 2 < SUMS else 0.0
        row["epoch"] = epoch


@inlined
def pending_place(row: Any, epoch: int) -> int:
    """Of the sum for an outcome of this epoch."""
    return 2 * max(_PENDING - epochs_between(epoch, row["epoch"]), 0)


@inlined
def still_matters(row: Any, lanes: Array, time: float) -> bool:
    """Whether a row's key had an event within its longest window."""
    matters = False
    lane = lanes[row["key"] & LANE_BITS]
    for at in range(lane["sum_count"] if row["key"] else 0):
        matters |= (time - row["time"]) * lane["rates"][at] < 1
    return matters


@inlined
def believed_time(clock: Any, time: float) -> float:
    """A time that is missing, or far beyond the stream's, is taken to be the stream's."""
    if time == time and not (clock["time"] and time > clock["time"] + _WILD_S):
        return time
    latest = clock["sums"][RECENT - 1]
    return min(max(latest, clock["time"]), clock["time"] + DAY_S) if clock["time"] else latest  # type: ignore[no-any-return]


@inlined
def tick(clock: Any, time: float) -> None:
    """Several events in a row must show a time before the stream has surely reached it."""
    recent = clock["sums"]
    recent[EVENTS] += 1
    if time == time:
        earliest = time
        for at in range(RECENT - 1):
            recent[at] = recent[at + 1]
            earliest = min(earliest, recent[at])
        recent[RECENT - 1], clock["time"] = time, max(clock["time"], earliest)


@inlined
def is_misdated(row: Any, clock: Any, time: float) -> bool:
    """Whether a row lies far ahead of this event, at a time that the stream never bore out."""
    return row["time"] > max(time, clock["time"]) + DAY_S  # type: ignore[no-any-return]
