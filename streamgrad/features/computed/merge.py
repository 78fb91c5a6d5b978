"""Adds workers' changes to the windows' table, key by key, so that their order does not matter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgrad.features.computed.lanes import SUMS
from streamgrad.features.computed.table import (
    CLOCK,
    LANE_BITS,
    RECENT,
    ROW,
    SAVED_ROW,
    advance,
    copy_tally,
    find_row,
    home_of,
    is_misdated,
)
from streamgrad.jit import Array, inlined, kernel, prefetch

_SAVED = 2  # marks a row while a merge has a copy of it
_LOOK_AHEAD = 12


def merged_rows(
    table: Array, lanes: Array, changes: Sequence[tuple[Array, Array, Array]]
) -> tuple[Array, Array]:
    """The indices and the new rows, for changes as (indices, before, after). `table` is kept."""
    saved, count = np.empty(sum(len(indices) for indices, _, _ in changes), SAVED_ROW), 0
    for indices, before, after in changes:
        count = _apply(table, lanes, indices, before, after, saved, count)
    restore(table, saved[:count], merged := np.empty(count, ROW))
    return saved["index"][:count], merged


@kernel
def restore(table: Array, saved: Array, replaced: Array) -> None:
    """Put the saved rows back, last first. What they replace is kept, as far as there is room."""
    for at in range(len(saved) - 1, -1, -1):
        row = table[saved[at]["index"]]
        if at < len(replaced):
            copy_tally(row, replaced[at])
            replaced[at]["mark"] = 1
        copy_tally(saved[at], row)
        row["mark"] = saved[at]["mark"]


@inlined
def _are_equal(first: Any, second: Any) -> bool:
    same = first["key"] == second["key"] and first["time"] == second["time"]
    for at in range(SUMS):
        same &= first["sums"][at] == second["sums"][at]
    return same and first["epoch"] == second["epoch"]  # type: ignore[no-any-return]


@inlined
def _merge_clock(clock: Any, before: Any, after: Any) -> None:
    for at in range(SUMS):
        if at >= RECENT:
            clock["sums"][at] += after["sums"][at] - before["sums"][at]
        elif after["time"] >= clock["time"]:
            clock["sums"][at] = after["sums"][at]
    clock["time"] = max(clock["time"], after["time"])


@kernel
def _apply(
    table: Array,
    lanes: Array,
    indices: Array,
    befores: Array,
    afters: Array,
    saved: Array,
    count: int,
) -> int:
    for change in range(len(indices)):
        prefetch(table, home_of(table, afters[min(change + _LOOK_AHEAD, len(afters) - 1)]["key"]))
        before, after, is_clock = befores[change], afters[change], indices[change] == CLOCK
        key = after["key"]
        if not (is_clock or (key and key & LANE_BITS < len(lanes))):
            continue
        index = CLOCK if is_clock else find_row(table, key)
        row, lane = table[index], lanes[key & LANE_BITS]
        if row["mark"] != _SAVED:
            copy_tally(row, saved[count])
            saved[count]["mark"], saved[count]["index"] = row["mark"], index
            row["mark"], count = _SAVED, count + 1
        if is_clock:
            _merge_clock(row, before, after)
        elif (
            row["key"] != key
            or _are_equal(row, before)
            or is_misdated(row, table[CLOCK], after["time"])
        ):
            copy_tally(after, row)
        else:
            advance(row, lane, after["time"], after["epoch"])
            advance(after, lane, row["time"], row["epoch"])
            goes_on = before["key"] == key and before["time"] <= row["time"]
            advance(before, lane, row["time"], row["epoch"])
            for at in range(lane["sum_count"]):
                row["sums"][at] += after["sums"][at] - (before["sums"][at] if goes_on else 0.0)
    return count
