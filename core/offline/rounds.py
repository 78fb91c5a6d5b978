"""The pipeline without a broker: workers take turns on blocks of events, and a reducer merges."""

from collections.abc import Callable

import numpy as np

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.features.spec import Spec
from streamgrad.formats.cells import Cells
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.records import Partition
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

    def learn(self, cells: Cells) -> None:
        count = len(cells.status)
        batch = Batch(cells, np.zeros(count, np.int32), np.arange(self.events, self.events + count))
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
