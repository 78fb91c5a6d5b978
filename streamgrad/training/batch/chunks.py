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
from streamgrad.features.rows import OFFSET, Rows
from streamgrad.features.scaling import CENTRE
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, kernel, prefetch
from streamgrad.learners.families import family_of
from streamgrad.learners.linear.weights import class_index
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Loss, Outcomes
from streamgrad.learners.losses.link import Link
from streamgrad.model.costs import Sums
from streamgrad.reports.strongest import NAMING_EVENTS
from streamgrad.training.batch.scaling import with_scaling

CELLS_A_CHUNK = 400_000
_MAX_CHUNK_FEATURES = 2_000_000
_REACH = 1e100  # in spreads: a batch fit takes every value whose square it can sum
_LOOK_AHEAD = 32


class RowChunk(NamedTuple):
    """Row i has the features `bounds[i]:bounds[i + 1]`. An event is a row, or one for each class.

    A quantity's labels are scaled. Only a network needs the groups.
    """

    bounds: Array
    labels: Array
    offsets: Array
    weights: Array
    values: Array
    indices: Array
    groups: Array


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
        self._outcomes: list[Outcomes] = []  # where those sums are not enough
        self.statuses: Counter[int] = Counter()
        self.report = RejectReport()
        self._lock = threading.Lock()

    @property
    def learned(self) -> int:
        return self.statuses[OK]

    @property
    def rejects(self) -> dict[str, int]:
        return {reason_name(code): n for code, n in sorted(self.statuses.items()) if code > SKIPPED}

    def baseline_cost(self, loss: Loss, link: Link) -> float | None:
        if loss.goes_by_moments:
            return self.labels.baseline_cost(loss)
        outcomes = Outcomes.joined(self._outcomes)
        return outcomes.mean(loss.costs(loss.constant(outcomes, link), link))

    def add(self, featurizer: Featurizer, rows: Rows, features: Rows) -> None:
        """`features` are the rows as they are fitted."""
        used = slice(features.bounds[-1])
        is_positive = (rows.labels == 1) & (rows.status == OK) & featurizer.spec.is_binary
        labels = Sums.of_labels(rows.labels[rows.status == OK], rows.weights[rows.status == OK])
        with self._lock:
            self.statuses.update(dict(enumerate(np.bincount(rows.status).tolist())))
            self.statuses = +self.statuses
            self.labels = Sums(*np.add(self.labels, labels).tolist())
            self.positives += int(is_positive.sum())
            if not LOSSES[featurizer.spec.loss].goes_by_moments:
                self._outcomes.append(Outcomes.of_rows(rows))
            _count(features.indices[used], features.groups, self.uses, self.groups)
            if self.words.size:
                is_text = np.array([kind == "text" for kind, _ in featurizer.layout.group_names])
                sides = np.resize(is_positive.view(np.uint8), len(features.bounds) - 1)
                _count_words(features, is_text, sides, self.words)


class ChunkMaker:
    """Reads the events once. Each call of `chunks` gives an iterator for one thread."""

    def __init__(self, spec: Spec, slices: Iterator[EventSlice], intercept: bool) -> None:
        self.spec = spec
        self.scaling, self.class_names, slices = with_scaling(spec, slices)
        if not intercept:  # centring would bring one back
            self.scaling[: len(spec.features.linear), CENTRE] = 0
            self.scaling[-1, CENTRE] *= spec.is_binary
        self.link = LOSSES[spec.loss].link(self.scaling, spec)
        self.census = Census(spec)
        self.first_cells: list[Cells] = []  # to name the weights from
        self._intercept, self._keeps_groups = intercept, not family_of(spec).is_additive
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
                features = self._by_class(rows) if self.spec.has_classes else rows
                self.census.add(featurizer, rows, features)
                self.census.report.note(featurizer, part, rows, turn=number)
                if rows.bounds[-1]:
                    yield features

    def _by_class(self, rows: Rows) -> Rows:
        """With the features of each event once for each class."""
        classes, size = len(self.link.priors), table_size(self.spec)
        sizes = np.repeat(np.diff(rows.bounds), classes)
        bounds, owners = np.append(0, np.cumsum(sizes)), np.repeat(np.arange(len(sizes)), sizes)
        places = np.arange(bounds[-1]) - bounds[owners] + rows.bounds[owners // classes]
        originals, first_hashed = (
            rows.indices[places].astype(np.int64),
            size - (1 << self.spec.bits),
        )
        indices = class_index.py_func(originals, owners % classes, first_hashed, size)  # type: ignore[attr-defined]
        return Rows(
            bounds, indices.astype(np.uint32), rows.values[places], rows.groups[places], *rows[4:]
        )

    def _joined(self, parts: list[Rows]) -> RowChunk:
        is_usable = np.concatenate([rows.status for rows in parts]) == OK
        sizes = np.concatenate([np.diff(rows.bounds) for rows in parts])
        labels = np.concatenate([rows.labels for rows in parts])[is_usable]
        if self.spec.label_kind == "quantity":
            with np.errstate(over="ignore"):  # the solvers refuse sums that are not finite
                labels = (labels - self.link.centre) / self.link.spread
        grouped = [rows.groups[: rows.bounds[-1] * self._keeps_groups] for rows in parts]
        chunk = RowChunk(
            bounds=np.append(0, np.cumsum(sizes[np.repeat(is_usable, len(self.link.priors))])),
            labels=labels,
            offsets=np.concatenate([rows.numbers[:, OFFSET] for rows in parts])[is_usable],
            weights=np.concatenate([rows.weights for rows in parts])[is_usable],
            values=np.concatenate([rows.values[: rows.bounds[-1]] for rows in parts]),
            indices=np.concatenate([rows.indices[: rows.bounds[-1]] for rows in parts]),
            groups=np.concatenate(grouped),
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
