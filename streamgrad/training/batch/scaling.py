"""Decoded events on their way to a batch fit, and the scaling that all of them inform."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.events.reasons import OK, SKIPPED
from streamgrad.events.spool import Spool
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import (
    CENTRE,
    LATE_VALUES,
    SPREAD,
    fit_scaling,
    merge_scaling,
    read_scaling,
)
from streamgrad.features.spec import Spec
from streamgrad.files.file_stream import Data
from streamgrad.jit import Array
from streamgrad.protocol.warm_up import WARM_UP_EVENTS

_EVENTS_IN_MEMORY = 10_000
_LARGEST = 1e150  # whose square is still finite


class Piece(NamedTuple):
    cells: Cells
    place: Callable[[int], str]  # of an event, for messages


def pieces_of(data: Data, spec: Spec) -> Iterator[Piece]:
    for cells, batch, first_row in data.cells(spec, labelled=True):
        yield Piece(cells, partial(_place, batch.path, batch.first_row + first_row))


def _place(path: str, first_row: int, row: int) -> str:
    return f"{path}, row {first_row + row + 1:,}"


def with_scaling(spec: Spec, pieces: Iterator[Piece]) -> tuple[Array, Iterator[Piece]]:
    """A scaling for every number that varies anywhere, and the same pieces again.

    The first usable events set it, as they do online. While there are too few of those, or some
    number has not varied, reading goes on, and the events wait on disk.
    """
    again = _read_until_scaled(spec, pieces)
    scaling = next(again)
    return scaling, itertools.chain(again, pieces)


def _usable_numbers(featurizer: Featurizer, piece: Piece) -> tuple[Array, str | None]:
    """The raw numbers of the events that can be learned, and the fault of the first other one."""
    unscaled = read_scaling(None, featurizer.spec)
    parts, fault, first = [np.empty((0, len(unscaled)))], None, 0
    for rows in featurizer.all_rows(piece.cells, unscaled, labelled=True):
        parts.append(rows.numbers[rows.status == OK])
        for row in np.flatnonzero(rows.status > SKIPPED)[:1].tolist():
            fault = fault or f"{piece.place(first + row)}: {featurizer.explain_status(rows, row)}"
        first += len(rows.status)
    return np.concatenate(parts), fault


class _Watch:
    """Scales each number that has no spread yet, by the first values that differ from its first."""

    def __init__(self, spec: Spec, scaling: Array) -> None:
        self.scaling = scaling
        self._spec = spec
        awaits_negative = spec.label.positive != () and spec.label.negative == ()
        unscaled = np.flatnonzero(scaling[: len(spec.numbers) + awaits_negative, SPREAD] == 0)
        self.waiting = {column: np.empty(0) for column in unscaled.tolist()}

    def observe(self, numbers: Array) -> None:
        for column, seen in list(self.waiting.items()):
            fresh = np.clip(numbers[~np.isnan(numbers[:, column]), column], -_LARGEST, _LARGEST)
            if not len(values := np.concatenate([seen, fresh])):
                continue
            if column == len(self._spec.numbers):
                self.scaling[-1] = fit_scaling(numbers, self._spec)[-1]
                del self.waiting[column]
                continue
            others = values[values != values[0]][:LATE_VALUES]
            self.waiting[column] = values = np.concatenate([values[:1], others])
            if len(others):
                centre = self.scaling[column, CENTRE] = np.sort(values)[(len(values) - 1) // 2]
                self.scaling[column, SPREAD] = np.median(np.abs(values[values != centre] - centre))
            if len(others) == LATE_VALUES:
                del self.waiting[column]


def _read_until_scaled(spec: Spec, pieces: Iterator[Piece]) -> Iterator[Any]:
    """Gives the scaling once it is settled, and then the pieces that were read for it."""
    featurizer, held, stored = Featurizer(spec), [], []
    events, complaint = 0, None
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)

        def usable_numbers() -> Iterator[Array]:
            nonlocal events, complaint
            for piece in pieces:
                if events < _EVENTS_IN_MEMORY:
                    held.append(piece)
                else:
                    stored.append((spool.write(piece.cells), piece.place))
                numbers, fault = _usable_numbers(featurizer, piece)
                events, complaint = events + len(piece.cells.status), complaint or fault
                yield numbers

        first, found = np.empty((0, len(spec.numbers) + 1)), usable_numbers()
        while len(first) < WARM_UP_EVENTS and (numbers := next(found, None)) is not None:
            first = np.concatenate([first, numbers])
        if not len(first):
            cause = complaint or "all are empty or fail label.filter"
            raise DataError(f"none of the {events:,} rows can be learned: {cause}")
        fitted = fit_scaling(first[:WARM_UP_EVENTS], spec)
        watch = _Watch(spec, merge_scaling(read_scaling(None, spec), fitted))
        watch.observe(first)
        while watch.waiting and (numbers := next(found, None)) is not None:
            watch.observe(numbers)
        yield watch.scaling
        yield from held
        yield from (Piece(spool.read(position), place) for position, place in stored)
