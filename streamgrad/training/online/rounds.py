"""The pipeline without a broker: workers take turns on blocks of events, and a reducer merges."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch, Ready
from streamgrad.protocol.reducer import Reducer, first_commit
from streamgrad.protocol.worker import Cut, OnScores, Worker

_ROWS = Partition("rows", 0)
_TOPIC_IDS = {_ROWS.topic: ""}
_MODEL_ID = bytes(16)  # so that the same rows give the same file


class Rounds:
    """In a round, every worker starts from the same model and learns the next block of events.

    A worker's replica equals the model again once its partial is cut, so one serves them all.
    """

    def __init__(
        self,
        config: Config,
        workers: int,
        on_cut: Callable[[Cut], None],
        seed: ModelState | None = None,
        on_scores: OnScores | None = None,
    ) -> None:
        founding = first_commit(Spec.of(config), _MODEL_ID, _TOPIC_IDS, {_ROWS: 0}, seed=seed)
        self.model = ModelState.founded_by(*founding)
        self.worker = Worker(config.model, self.model, on_scores)
        self.worker.start({_ROWS: 0}, workers)
        self.events = 0
        self._reducer = Reducer(config.model)
        self._workers = workers
        self._on_cut = on_cut
        self._round: list[Cut] = []

    def featurized(self, cells: Cells) -> Iterator[tuple[Cells, Ready | None]]:
        """Arguments for `learn`. One other thread may call this while earlier cells are learned."""
        if (stored := self.model.head.scaling) is None:
            yield cells, None
            return
        start, scaling = 0, read_scaling(stored, self.model.spec)
        for rows in self._featurizer.all_rows(cells, scaling, labelled=True):
            stop = start + len(rows.status)
            bounds, status = cells.bounds[start : stop + 1], cells.status[start:stop]
            yield Cells(cells.data, cells.cells, bounds, status), Ready(stored, rows)
            start = stop

    @cached_property
    def _featurizer(self) -> Featurizer:
        return Featurizer(self.model.spec)

    def learn(self, cells: Cells, ready: Ready | None = None) -> None:
        count = len(cells.status)
        offsets = np.arange(self.events, self.events + count)
        batch = Batch(cells, np.zeros(count, np.int32), offsets, ready=ready)
        self.events += count
        start = 0
        while start < count:
            start = self.worker.learn(batch, start)
            if self.worker.is_full:
                self._cut()

    def finish(self) -> ModelState:
        if self.worker.has_work:
            self._cut()
        self._merge()
        return self.model

    def _cut(self) -> None:
        cut = self.worker.cut(_TOPIC_IDS)
        self._on_cut(cut)
        self._round.append(cut)
        if len(self._round) == self._workers or cut.partial.warm_up:
            self._merge()

    def _merge(self) -> None:
        if self._round:
            partials = [(cut.partial, cut.changes) for cut in self._round]
            commit, entries, refusals = self._reducer.propose(self.model, self.model.head, partials)
            if refusals:
                raise DataError("the weights have grown without bound; lower the rate")
            self.model.apply(commit, entries)
            self.worker.follow(self.model, entries)
            self._round = []
