"""Decoded events copied apart, joined, and kept on disk."""

from typing import Any, BinaryIO

import numpy as np

from streamgrad.events.cells import CELL, PADDING, TEXT, Cells
from streamgrad.jit import Array, copy_bytes, kernel, unsigned


def size_in_cells(cells: Cells) -> int:
    return int(cells.bounds[-1]) + len(cells.status) + len(cells.data) // CELL.itemsize


def join_cells(pieces: list[Cells]) -> Cells:
    data_before = cells_before = 0
    bounds = [np.zeros(1, np.int64)]
    for piece in pieces:
        piece.cells["value"] += data_before * (piece.cells["kind"] >= TEXT)
        bounds.append(piece.bounds[1:] + cells_before)
        data_before, cells_before = data_before + len(piece.data), cells_before + len(piece.cells)
    data, cells, _, status = zip(*pieces, strict=True)
    # As bytes, since numpy copies records field by field.
    joined = np.concatenate([part.view(np.uint8) for part in cells]).view(CELL)
    return Cells(np.concatenate(data), joined, np.concatenate(bounds), np.concatenate(status))


def select(cells: Cells, events: Array) -> Cells:
    """A copy of these events that holds nothing else."""
    bounds = np.concatenate([[0], np.cumsum(cells.bounds[events + 1] - cells.bounds[events])])
    chosen = np.empty(bounds[-1], CELL)
    text_bytes = _copy_cells(cells, events, chosen)
    data = np.zeros(text_bytes + len(PADDING), np.uint8)
    _copy_text(cells.data, chosen, data)
    return Cells(data, chosen, bounds, cells.status[events])


class Spool:
    """Cells in a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, cells: Cells, events: Array | None = None) -> int:
        position = self._file.seek(0, 2)
        chosen = select(cells, np.arange(len(cells.status)) if events is None else events)
        self._file.writelines(a.data for a in (np.array(list(map(len, chosen))), *chosen))
        return position

    def read(self, position: int) -> Cells:
        self._file.seek(position)
        sizes = self._read_array(len(Cells._fields), np.int64)
        return Cells(*map(self._read_array, sizes, (np.uint8, CELL, np.int64, np.uint8)))

    def _read_array(self, size: int, kind: Any) -> Array:
        array = np.empty(size, kind)
        self._file.readinto(array.view(np.uint8))  # type: ignore[attr-defined]
        return array


@kernel
def _copy_cells(source: Cells, events: Array, chosen: Array) -> int:
    count = text_bytes = 0
    for event in events:
        for at in range(source.bounds[event], source.bounds[event + 1]):
            cell = chosen[unsigned(count)] = source.cells[unsigned(at)]
            text_bytes += cell["length"] if cell["kind"] >= TEXT else 0
            count += 1
    return text_bytes


@kernel
def _copy_text(source: Array, cells: Array, data: Array) -> None:
    position = 0
    for cell in cells:
        if cell["kind"] >= TEXT:
            start, cell["value"] = cell["value"], position
            position = copy_bytes(source, start, cell["length"], data, position)
