"""Several passes over decoded events, shuffled if asked, with the events on disk meanwhile."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.spool import Spool, join_cells, select, size_in_cells
from streamgrad.events.stream import EventSlice

CELLS_IN_MEMORY = 4_000_000
_SHARES = 64  # each run of events on disk is cut into this many random shares
_EVENTS_A_SLICE = 2000


class Passes(NamedTuple):
    repeats: int = 1
    shuffle: bool | None = None
    seed: int = 0


def reordered(slices: Iterator[EventSlice], passes: Passes) -> Iterator[EventSlice]:
    """The input is read only once, so it may be a pipe."""
    if passes.repeats == 1 and not passes.shuffle:
        yield from slices
        return
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        if passes.shuffle:
            yield from _shuffled(slices, spool, passes)
            return
        stored = []
        for item in slices:
            stored.append((spool.write(item.cells), item.origin, item.rows))
            yield item
        for _ in range(1, passes.repeats):
            yield from (EventSlice(spool.read(at), origin, rows) for at, origin, rows in stored)


def _shuffled(slices: Iterator[EventSlice], spool: Spool, passes: Passes) -> Iterator[EventSlice]:
    """Deal events to random shares on disk; then shuffle as many shares at a time as fit."""
    random = np.random.default_rng(passes.seed)
    shares: list[list[int]] = [[] for _ in range(_SHARES)]
    for run in _runs(select(item.cells, np.arange(len(item.cells.status))) for item in slices):
        dealt = random.integers(_SHARES, size=len(run.status))
        for number, share in enumerate(shares):
            share.append(spool.write(run, np.flatnonzero(dealt == number)))
    for number in range(passes.repeats):
        first_row, order = 0, random.permutation(_SHARES)
        parts = (spool.read(at) for share in order for at in random.permutation(shares[share]))
        for run in _runs(parts):
            events = random.permutation(len(run.status))
            for start in range(0, len(events), _EVENTS_A_SLICE):
                cells = select(run, events[start : start + _EVENTS_A_SLICE])
                rows = range(first_row, first_row := first_row + len(cells.status))
                yield EventSlice(cells, f"shuffled pass {number + 1}", rows)


def _runs(parts: Iterator[Cells]) -> Iterator[Cells]:
    """Parts that hold nothing but their events, joined into runs that fill the memory allowed."""
    held: list[Cells] = []
    size = 0
    for part in parts:
        held.append(part)
        size += size_in_cells(part)
        if size >= CELLS_IN_MEMORY:
            run, held, size = join_cells(held), [], 0
            yield run
    if held:
        yield join_cells(held)
