"""A worker's own copy of some blocks, which runs ahead of the published ones between syncs."""

from collections.abc import Sequence

import numpy as np

from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.learners.blocks import Block, WorkingBlock
from streamgrad.learners.family import ByBlock
from streamgrad.model.parameters import LOOK_AHEAD, Parameters, copy_values, pack
from streamgrad.model.records import BlockPart


class WorkingCopy:
    def __init__(self, published: Parameters, blocks: Sequence[Block]) -> None:
        self._published, self._kinds = published, blocks
        self.blocks = {block.name: WorkingBlock.of(block) for block in blocks}

    @property
    def touches(self) -> int:
        return sum(int(block.touches[0]) for block in self.blocks.values())

    def copy(self, changed: Sequence[BlockPart] | None = None) -> ByBlock:
        """Take in a commit's rows, or else all that are in use. Give their indices."""
        published = self._published
        if changed is None:
            entries = published.entries(self.blocks)
        else:
            entries = published.unpack([part for part in changed if part.name in self.blocks])
        for name, rows in entries.items():
            _copy_entries(rows, self.blocks[name])
        return {name: rows["index"].copy() for name, rows in entries.items()}

    def take_changes(self) -> tuple[BlockPart, ...]:
        """Since the last call. The copy equals what is published again."""
        published, changes = self._published, {}
        for name, block in self.blocks.items():
            changes[name] = np.empty(block.touches[0], published.blocks[name].types.change)
            _take_changes(block, published.slots[name], changes[name])
            block.touches[0] = 0
        return pack(self._kinds, changes)


@inlined
def _start_of(row: int, block: WorkingBlock) -> int:
    return unsigned(row) * unsigned(block.stride)


@inlined
def _reset_row(block: WorkingBlock, row: int, values: Array) -> None:
    floats, start = block.floats, _start_of(row, block)
    floats[start] = 0
    for column in range(len(values)):
        floats[start + unsigned(1 + column)] = values[column]


@kernel
def _copy_entries(entries: Array, block: WorkingBlock) -> None:
    for at in range(len(entries)):
        entry, ahead = entries[at], entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"]
        prefetch(block.floats, _start_of(ahead, block))
        _reset_row(block, entry["index"], entry["values"])


@kernel
def _take_changes(block: WorkingBlock, published: Array, changes: Array) -> None:
    floats, touched = block.floats, block.touched
    for at in range(len(changes)):
        index, change = touched[at], changes[at]
        after, ahead = change["values"], touched[min(at + LOOK_AHEAD, len(changes) - 1)]
        prefetch(floats, _start_of(ahead, block))
        prefetch(published, ahead)
        before, start = published[index], _start_of(index, block)
        change["index"], change["gain_before"], change["gain"] = (
            index,
            before["gain"],
            floats[start],
        )
        copy_values(before["values"], change["before"])
        for column in range(len(after)):
            after[column] = floats[start + unsigned(1 + column)]
        _reset_row(block, index, before["values"])
