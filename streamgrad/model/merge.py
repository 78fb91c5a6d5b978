"""Merges workers' changes into the blocks: a sum where gains are small, a mean where large."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from streamgrad.jit import Array, kernel, prefetch
from streamgrad.learners.blocks import Block, blend, merge_parts
from streamgrad.learners.family import ByBlock
from streamgrad.model.parameters import LOOK_AHEAD, Parameters, copy_row, copy_values

GAIN_UNITS = 256.0  # only a total's differences matter, and they stay exact at any age
_MAX_GAIN = 1e5  # so that many workers' gains cannot wrap the total within one sync
_BLENDED, _AVERAGED = -1.0, -2.0


class Merger:
    """Computes new entries, and leaves the model as it is: the commit may yet lose its race."""

    def __init__(self, averages: bool) -> None:
        self._averages = averages
        self._positions: dict[Block, Array] = {}

    def begin(self, parameters: Parameters, changes: Sequence[ByBlock]) -> None:
        """`changes` are all that may be added."""
        self._parameters, self._may_repeat = parameters, len(changes) > 1
        self._counts = dict.fromkeys(parameters.blocks, 0)
        self._entries = {
            name: np.empty(sum(len(rows.get(name, ())) for rows in changes), block.types.entry)
            for name, block in parameters.blocks.items()
        }

    def add(self, changes: ByBlock, share: float) -> bool:
        """Merge one partial's changes, unless they are unsound."""
        blocks, share = self._parameters.blocks, share if self._averages else 0.0
        if not all(are_sound(rows, blocks[name].rows) for name, rows in changes.items()):
            return False
        for name, rows in changes.items():
            slots, block = self._parameters.slots[name], blocks[name]
            merged = self._positions_in(block), self._entries[name], self._counts[name]
            self._counts[name] = _merge(slots, _limits(block), rows, share, *merged)
        return True

    def entries(self) -> ByBlock:
        return {name: entries[: self._counts[name]] for name, entries in self._entries.items()}

    def _positions_in(self, block: Block) -> Array:
        if block not in self._positions:
            self._positions[block] = np.zeros(block.rows, np.uint32)
        return self._positions[block][: None if self._may_repeat else 0]


@cache
def _limits(block: Block) -> Array:
    limits = [c.adds_up_to or (_AVERAGED if c.is_averaged else _BLENDED) for c in block.columns]
    return np.repeat(limits, [column.width for column in block.columns])


@kernel
def are_sound(changes: Array, rows: int) -> bool:
    sound = True
    for change in changes:
        size = abs(change["gain"])
        for column in range(len(change["values"])):
            size += abs(change["before"][column]) + abs(change["values"][column])
        sound &= (change["index"] < rows) & (size < 1e36)
    return sound


@kernel
def _merge(
    slots: Array,
    limits: Array,
    changes: Array,
    share: float,
    positions: Array,
    entries: Array,
    count: int,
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
            copy_row(slots[index], entries[count])
            count += 1
        entry, ours = entries[position], min(np.float64(change["gain"]), _MAX_GAIN)
        theirs = np.uint32(entry["gain"] - change["gain_before"]) / GAIN_UNITS
        entry["gain"] += np.uint32(ours * GAIN_UNITS) + np.uint32(1)
        values, before, after = entry["values"], change["before"], change["values"]
        if theirs == 0 and (share == 0 or share == 1):
            copy_values(after, values)
            continue
        parts = (share, 1.0) if share else merge_parts(ours, theirs)
        for column in range(len(values)):
            if limits[column] == _BLENDED:
                values[column] = blend(before[column], after[column], values[column], parts)
            elif limits[column] == _AVERAGED:
                values[column] += (share or ours / (ours + theirs)) * (
                    after[column] - values[column]
                )
            else:
                added = values[column] + (after[column] - before[column])
                values[column] = min(max(added, 0.0), limits[column])
    return count
