"""Events as chunks of sparse rows, made on any number of threads, with a census of them."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.reasons import OK, SKIPPED, reason_name
from streamgrad.events.spool import size_in_cells
from streamgrad.events.stream import EventSlice
from streamgrad.features.featurize import Featurizer
from streamgrad.features.layout import table_size
from streamgrad.features.rejects import RejectReport
from streamgrad.features.rows import Rows
from streamgrad.features.scaling import CENTRE
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, kernel, prefetch
from streamgrad.learners.losses import LOSSES
from streamgrad.model.costs import Sums
from streamgrad.reports.strongest import NAMING_EVENTS
from streamgrad.training.batch.scaling import with_scaling

CELLS_A_CHUNK = 400_000
_MAX_CHUNK_FEATURES = 2_000_000
_REACH = 1e100  # in spreads: a batch fit takes every value whose square it can sum
_LOOK_AHEAD = 32


class RowChunk(NamedTuple):
    """Row i has the features `bounds[i]:bounds[i + 1]`. A regression's labels are scaled."""

    bounds: Array
    labels: Array
    weights: Array
    values: Array
    indices: Array


ChunkKey = tuple[int, int]  # sorts chunks into the order of their events


def batch_featurizer(spec: Spec) -> Featurizer:
    featurizer = Featurizer(spec)
    featurizer.layout.tables = featurizer.layout.tables._replace(linear_reach=_REACH)
    return featurizer


class Census:
    """What the rows held. Counts are whole numbers, so the threads' order cannot change them."""

    def __init__(self, spec: Spec) -> None:
        self.uses = np.zeros(table_size(spec), np.int64)  # of each weight
        self.groups = np.zeros(len(self.uses), np.uint16)  # and a group that it is in
        # In how many rows each word is; for a classifier, by label.
        self.words = np.zeros((2, len(self.uses) if spec.features.text else 0), np.int64)
        self.positives = 0
        self.labels = Sums.of_labels(np.empty(0), np.empty(0))  # only for a verdict
        self.statuses: Counter[int] = Counter()
        self.report = RejectReport()
        self._lock = threading.Lock()

    @property
    def learned(self) -> int:
        return self.statuses[OK]

    @property
    def rejects(self) -> dict[str, int]:
        return {reason_name(code): n for code, n in sorted(self.statuses.items()) if code > SKIPPED}

    def add(self, featurizer: Featurizer, rows: Rows) -> None:
        used = slice(rows.bounds[-1])
        is_positive = (rows.labels == 1) & (rows.status == OK) & featurizer.spec.is_binary
        labels = Sums.of_labels(rows.labels[rows.status == OK], rows.weights[rows.status == OK])
        with self._lock:
            self.statuses.update(dict(enumerate(np.bincount(rows.status).tolist())))
            self.statuses = +self.statuses
            self.labels = Sums(*np.add(self.labels, labels).tolist())
            self.positives += int(is_positive.sum())
            _count(rows.indices[used], rows.groups, self.uses, self.groups)
            if self.words.size:
                is_text = np.array([kind == "text" for kind, _ in featurizer.layout.group_names])
                _count_words(rows, is_text, is_positive.view(np.uint8), self.words)


class ChunkMaker:
    """Reads the events once. Each call of `chunks` gives an iterator for one thread."""

    def __init__(self, spec: Spec, slices: Iterator[EventSlice], intercept: bool) -> None:
        self.spec = spec
        self.scaling, slices = with_scaling(spec, slices)
        if not intercept:  # centring would bring one back
            self.scaling[: len(spec.features.linear), CENTRE] = 0
            self.scaling[-1, CENTRE] *= spec.is_binary
        self.census = Census(spec)
        self.first_cells: list[Cells] = []  # to name the weights from
        self._intercept = intercept
        self._runs = enumerate(self._in_runs(slices))
        self._lock = threading.Lock()

    def chunks(self) -> Iterator[tuple[ChunkKey, RowChunk]]:
        featurizer = batch_featurizer(self.spec)
        while True:
            with self._lock:
                number, run = next(self._runs, (0, None))
            if run is None:
                return
            held: list[Rows] = []
            parts = itertools.count()
            for rows in self._rows(featurizer, number, run):
                if sum(earlier.bounds[-1] for earlier in held) > _MAX_CHUNK_FEATURES:
                    yield (number, next(parts)), self._joined(held)
                    held = []
                held.append(rows)
            if held:
                yield (number, next(parts)), self._joined(held)

    def _in_runs(self, slices: Iterator[EventSlice]) -> Iterator[list[EventSlice]]:
        run: list[EventSlice] = []
        count = size = 0
        for events in slices:
            if count < NAMING_EVENTS:
                self.first_cells.append(events.cells)
            run.append(events)
            count, size = count + len(events.cells.status), size + size_in_cells(events.cells)
            if size >= CELLS_A_CHUNK:
                yield run
                run, size = [], 0
        yield run

    def _rows(
        self, featurizer: Featurizer, number: int, run: Iterable[EventSlice]
    ) -> Iterator[Rows]:
        for events in run:
            for part, rows in featurizer.parts(events, self.scaling, labelled=True):
                self.census.add(featurizer, rows)
                self.census.report.note(featurizer, part, rows, turn=number)
                if rows.bounds[-1]:
                    yield rows

    def _joined(self, parts: list[Rows]) -> RowChunk:
        is_usable = np.concatenate([rows.status for rows in parts]) == OK
        sizes = np.concatenate([np.diff(rows.bounds) for rows in parts])[is_usable]
        link = LOSSES[self.spec.loss].link(self.scaling)
        labels = np.concatenate([rows.labels for rows in parts])[is_usable]
        with np.errstate(over="ignore"):  # the solvers refuse sums that are not finite
            labels = (labels - link.centre) / link.spread
        chunk = RowChunk(
            bounds=np.concatenate([[0], np.cumsum(sizes)]),
            labels=labels,
            weights=np.concatenate([rows.weights for rows in parts])[is_usable],
            values=np.concatenate([rows.values[: rows.bounds[-1]] for rows in parts]),
            indices=np.concatenate([rows.indices[: rows.bounds[-1]] for rows in parts]),
        )
        if not self._intercept:  # it is each row's first feature
            chunk.values[chunk.bounds[:-1]] = 0
        return chunk


@kernel
def _count(indices: Array, groups: Array, counts: Array, groups_by_index: Array) -> None:
    for at in range(len(indices)):
        prefetch(counts, indices[min(at + _LOOK_AHEAD, len(indices) - 1)])
        counts[indices[at]] += 1
        groups_by_index[indices[at]] = max(groups_by_index[indices[at]], groups[at])


@kernel
def _count_words(rows: Rows, is_text: Array, sides: Array, counts: Array) -> None:
    for row in range(len(sides)):
        for at in range(rows.bounds[row], rows.bounds[row + 1]):
            counts[sides[row], rows.indices[at]] += is_text[rows.groups[at]]
