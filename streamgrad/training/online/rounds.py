"""The pipeline without a broker: workers take turns on blocks of events, and a reducer merges."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from streamgrad.config import Config
from streamgrad.config.delay import parse_delay
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.stream import EventSlice, place_of
from streamgrad.events.values.columns import numbers_in, with_gaps_filled
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rejects import RejectReport
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.model.records import Partial, Partition, Reject
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch, Ready
from streamgrad.protocol.reducer import Reducer, first_commit
from streamgrad.protocol.worker import OnScores, Worker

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
        seed: ModelState | None = None,
        on_scores: OnScores | None = None,
        on_rejects: Callable[[list[Reject]], None] = lambda rejects: None,
        keeps_windows: bool = False,
    ) -> None:
        founding = first_commit(Spec.of(config), _MODEL_ID, _TOPIC_IDS, {_ROWS: 0}, seed=seed)
        self.model = ModelState.founded_by(founding)
        self.worker = Worker(config, self.model, on_scores, keeps_windows)
        self.worker.start({_ROWS: 0}, workers)
        self.events = 0
        self._reducer = Reducer(config)
        self._workers = workers
        self._is_timed, self._latest_ms = parse_delay(config.label.delay).is_time, 0.0
        self._on_rejects = on_rejects
        self._round: list[Partial] = []
        self.rejects = RejectReport()
        self._places: list[
            tuple[int, str, Sequence[int] | Array]
        ] = []  # of slices since the last cut

    def featurized(self, events: EventSlice) -> Iterator[tuple[EventSlice, Ready | None]]:
        """Arguments for `learn`. One other thread may call this while others are learned."""
        if (stored := self.model.head.scaling) is None:
            yield events, None
            return
        for part, rows in self._featurizer.parts(
            events, read_scaling(stored, self.model.spec), labelled=True
        ):
            yield part, Ready(stored, rows)

    @cached_property
    def _featurizer(self) -> Featurizer:
        return Featurizer(self.model.spec)

    def learn(self, events: EventSlice, ready: Ready | None = None) -> None:
        count = len(events.rows)
        self._places.append((self.events, events.origin, events.rows))
        offsets = np.arange(self.events, self.events + count)
        batch = Batch(
            events.cells,
            np.zeros(count, np.int32),
            offsets,
            events.payloads,
            ready=ready,
            times=self._times_of(events),
        )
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
        if self.events and not self.model.head.total("learned"):
            raise self.rejects.none_usable(self.events)
        return self.model

    def _times_of(self, events: EventSlice) -> Array | None:
        if not self._is_timed or events.times is not None:
            return events.times
        if (field := self.model.spec.label.time) is None:
            raise ConfigError(
                'a delay in time needs the field of the events\' times: label.time = "FIELD"'
            )
        readings, number = (
            self.worker.featurizer.layout.tables.readings,
            self.model.spec.fields.index(field),
        )
        times = with_gaps_filled(
            numbers_in(readings, events.cells, number, as_times=True), self._latest_ms
        )
        self._latest_ms = times[-1] if len(times) else self._latest_ms
        return times

    def _cut(self) -> None:
        cut = self.worker.cut(_TOPIC_IDS)
        self.rejects.add(
            list(map(self._describe, cut.rejects[: self.rejects.room])), len(cut.rejects)
        )
        self._on_rejects(cut.rejects)
        del self._places[:-1]
        self._round.append(cut.partial)
        if len(self._round) == self._workers or cut.partial.warm_up or cut.partial.class_names:
            self._merge()

    def _describe(self, reject: Reject) -> str:
        first, origin, rows = next(p for p in reversed(self._places) if p[0] <= reject.offset)
        return f"{place_of(origin, rows[reject.offset - first])}: {reject.message}"

    def _merge(self) -> None:
        if self._round:
            commit, refusals = self._reducer.propose(self.model, self.model.head, self._round)
            if refusals:
                raise DataError("the weights have grown without bound; lower the rate")
            self.model.apply(commit)
            self.worker.follow(self.model, commit.blocks)
            self._round = []
