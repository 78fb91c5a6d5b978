"""A model's published blocks, and their rows as records carry them."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from streamgrad.errors import ModelError
from streamgrad.jit import Array, inlined, kernel, prefetch
from streamgrad.learners.blocks import Block
from streamgrad.learners.family import ByBlock
from streamgrad.model.records import BlockPart, StoredColumn

LOOK_AHEAD = 24  # rows between a prefetch and its use


class Parameters:
    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = {block.name: block for block in blocks}
        self.slots = {block.name: np.zeros(block.rows, block.types.slot) for block in blocks}
        self.values = {name: slots["values"] for name, slots in self.slots.items()}
        self.rows = sum(block.rows for block in blocks)

    def write(self, parts: Sequence[BlockPart]) -> None:
        for name, entries in self.unpack(parts).items():
            if not _write(self.slots[name], entries):
                raise ModelError("a stored row lies outside the model's table")

    def count_used(self) -> int:
        return sum(map(self._count_used, self.blocks))

    def entries(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Every row that is in use, in order: of these blocks, or of all."""
        found = {
            n: np.empty(self._count_used(n), self.blocks[n].types.entry)
            for n in names or self.blocks
        }
        for name, entries in found.items():
            _list_used(self.slots[name], entries)
        return found

    def unpack(self, parts: Sequence[BlockPart]) -> dict[str, Array]:
        """With today's columns. One that the writer did not know is zero."""
        for part in parts:
            if part.name not in self.blocks:
                raise ModelError(f'the model has no block "{part.name}"; upgrade streamgrad')
        return {part.name: _with_columns(part, self.blocks[part.name]) for part in parts}

    def _count_used(self, name: str) -> int:
        return _list_used(self.slots[name], np.empty(0, self.blocks[name].types.entry))


def pack(blocks: Iterable[Block], rows: ByBlock) -> tuple[BlockPart, ...]:
    return tuple(
        BlockPart(block.name, _listed(block), rows[block.name])
        for block in blocks
        if len(rows.get(block.name, ()))
    )


def _listed(block: Block) -> tuple[StoredColumn, ...]:
    return tuple(StoredColumn(column.name, column.width) for column in block.columns)


def _with_columns(part: BlockPart, block: Block) -> Array:
    if part.columns == _listed(block):
        return part.rows  # type: ignore[no-any-return]
    names = part.rows.dtype.names
    rows = np.zeros(len(part.rows), block.types.change if "before" in names else block.types.entry)
    old, new = _places(part.columns), _places(_listed(block))
    for name in names:
        if rows[name].ndim == 1:
            rows[name] = part.rows[name]
            continue
        for column in old.keys() & new.keys():
            rows[name][:, new[column]] = part.rows[name][:, old[column]]
    return rows


def _places(columns: Sequence[StoredColumn]) -> dict[StoredColumn, slice]:
    ends = accumulate(column.width for column in columns)
    return {
        column: slice(end - column.width, end) for column, end in zip(columns, ends, strict=True)
    }


@inlined
def copy_values(source: Array, target: Array) -> None:
    for column in range(len(source)):
        target[column] = source[column]


@inlined
def copy_row(source: Any, target: Any) -> None:
    target["gain"] = source["gain"]
    copy_values(source["values"], target["values"])


@kernel
def _write(slots: Array, entries: Array) -> bool:
    for at in range(len(entries)):
        prefetch(slots, entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"])
        if entries[at]["index"] >= len(slots):
            return False
        copy_row(entries[at], slots[entries[at]["index"]])
    return True


@kernel
def _list_used(slots: Array, entries: Array) -> int:
    count = 0
    for index in range(len(slots)):
        slot = slots[index]
        if count < len(entries):
            entries[count]["index"] = index
            copy_row(slot, entries[count])
        is_used = slot["gain"] != 0
        for column in range(len(slot["values"])):
            is_used |= slot["values"][column] != 0
        count += is_used
    return count
