"""Several passes over decoded events, shuffled if asked, with the events on disk meanwhile."""

import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from streamgrad.compiled import Array, kernel
from streamgrad.formats.cells import CELL, PADDING, TEXT, Cells
from streamgrad.offline.events import FileCells

CELLS_IN_MEMORY = 4_000_000
_SHARES = 64  # each run of events on disk is cut into this many random shares
_EVENTS_A_SLICE = 2000


class Passes(NamedTuple):
    repeats: int = 1
    shuffle: bool = False
    seed: int = 0


class Placed(NamedTuple):
    """Events, and where the first of them is, for messages."""

    cells: Cells
    path: str
    first_row: int


def reordered(slices: Iterator[FileCells], passes: Passes) -> Iterator[Placed]:
    """The input is read only once, so it may be a pipe."""
    placed = (Placed(s.cells, s.batch.path, s.batch.first_row + s.first_row) for s in slices)
    if passes.repeats == 1 and not passes.shuffle:
        yield from placed
        return
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        if passes.shuffle:
            yield from _shuffled(placed, spool, passes)
            return
        stored = []
        for item in placed:
            stored.append((spool.write(item.cells), item.path, item.first_row))
            yield item
        for _ in range(1, passes.repeats):
            yield from (Placed(spool.read(at), path, row) for at, path, row in stored)


def _shuffled(placed: Iterator[Placed], spool: "Spool", passes: Passes) -> Iterator[Placed]:
    """Deal events to random shares on disk; then shuffle as many shares at a time as fit."""
    random = np.random.default_rng(passes.seed)
    shares: list[list[int]] = [[] for _ in range(_SHARES)]
    for run in _runs(item.cells for item in placed):
        dealt = random.integers(_SHARES, size=len(run.status))
        for number, share in enumerate(shares):
            share.append(spool.write(run, np.flatnonzero(dealt == number)))
    for number in range(passes.repeats):
        first_row, order = 0, random.permutation(_SHARES)
        pieces = (spool.read(at) for share in order for at in random.permutation(shares[share]))
        for run in _runs(pieces):
            events = random.permutation(len(run.status))
            for start in range(0, len(events), _EVENTS_A_SLICE):
                cells = select(run, events[start : start + _EVENTS_A_SLICE])
                yield Placed(cells, f"shuffled pass {number + 1}", first_row)
                first_row += len(cells.status)


def size_in_cells(cells: Cells) -> int:
    return int(cells.bounds[-1]) + len(cells.status) + len(cells.data) // CELL.itemsize


def _runs(pieces: Iterator[Cells]) -> Iterator[Cells]:
    """The pieces joined into runs that fill the memory allowed."""
    held: list[Cells] = []
    size = 0
    for piece in pieces:
        held.append(select(piece, np.arange(len(piece.status))))
        size += size_in_cells(held[-1])
        if size >= CELLS_IN_MEMORY:
            run, held, size = join_cells(held), [], 0
            yield run
    if held:
        yield join_cells(held)


def join_cells(pieces: list[Cells]) -> Cells:
    data_before = cells_before = 0
    bounds = [np.zeros(1, np.int64)]
    for piece in pieces:
        piece.cells["value"][piece.cells["kind"] >= TEXT] += data_before
        bounds.append(piece.bounds[1:] + cells_before)
        data_before, cells_before = data_before + len(piece.data), cells_before + len(piece.cells)
    data, cells, _, status = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    return Cells(data, cells, np.concatenate(bounds), status)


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
            chosen[count] = source.cells[at]
            text_bytes += chosen[count]["length"] if chosen[count]["kind"] >= TEXT else 0
            count += 1
    return text_bytes


@kernel
def _copy_text(source: Array, cells: Array, data: Array) -> None:
    position = 0
    for cell in cells:
        if cell["kind"] >= TEXT:
            for at in range(cell["length"]):
                data[position + at] = source[cell["value"] + at]
            cell["value"] = position
            position += cell["length"]
