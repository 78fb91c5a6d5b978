"""A worker's learning: events in, partials out."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from streamgrad.config import Config
from streamgrad.config.delay import parse_delay
from streamgrad.events import reasons
from streamgrad.features.classes import class_names, names_in, with_new_class
from streamgrad.features.featurize import Featurizer
from streamgrad.features.presence import SAMPLE_EVERY, no_presence, note_events
from streamgrad.features.rescaling import Rescaling
from streamgrad.features.rows import Rows
from streamgrad.features.scaling import LateScaling, merge_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.family import AGE, Lesson
from streamgrad.model.costs import Scores
from streamgrad.model.records import BlockPart, Partial, Partition, Reject
from streamgrad.model.replica import Replica
from streamgrad.model.state import ModelState
from streamgrad.protocol.costing import Costing
from streamgrad.protocol.pacing import WINDOW_STRIDE_MS
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.warm_up import WARM_UP_EVENTS, BatchRange, WarmUp
from streamgrad.protocol.windowing import Windowing
from streamgrad.protocol.work import Work

MAX_PARTIAL_EVENTS = 1_000_000
MAX_REJECT_BYTES = 900_000
_LATE_SCALING_CHECK_EVENTS = 1000
_MAX_UNSENT_REJECT_BYTES = 32 << 20

OnScores = Callable[[Scores], None]


class Cut(NamedTuple):
    """A partial, with what must be delivered before it."""

    partial: Partial
    rejects: list[Reject]


def events_a_partial(age: int, workers: float) -> int:
    """A young model changes fast, so replicas of it must not drift apart for long."""
    if workers <= 1:
        return MAX_PARTIAL_EVENTS
    events = 32 * (age / WARM_UP_EVENTS) ** (4 / 3) / workers
    return int(min(max(events, 8), MAX_PARTIAL_EVENTS))


def weights_a_partial(workers: float) -> int:
    """About. This bounds the memory of a sync, and the reducer may hold every worker's at once."""
    return int(min(max(16_000_000 / workers, 1_000_000), 4_500_000))


def reject_of(
    partition: Partition, offset: int, status: int, message: str, payload: bytes
) -> Reject:
    return Reject(
        topic=partition.topic,
        partition=partition.number,
        offset=offset,
        reason=reasons.reason_name(status),
        message=message,
        payload=payload[:MAX_REJECT_BYTES],
        truncated=len(payload) > MAX_REJECT_BYTES,
    )


class Worker:
    """The model must not change between the first `learn` and the next `cut` or `start`."""

    def __init__(
        self,
        config: Config,
        model: ModelState,
        on_scores: OnScores | None = None,
        keeps_windows: bool = False,
    ) -> None:
        """Unless it `keeps_windows`, events must come with their windows' values."""
        self._on_scores, self._keeps_windows = on_scores, keeps_windows
        self.events_learned = 0  # including work that was discarded
        self.start_anew(config, model)

    def start_anew(self, config: Config, model: ModelState) -> None:
        """With a model that may have other features and settings."""
        learning, self._delay = config.model, parse_delay(config.label.delay)
        self.model = model
        self.featurizer = Featurizer(model.spec)
        self.work = Work({})
        self.rejects: list[Reject] = []
        self.last_batch: tuple[Spec, Batch] | None = None  # that held events, for metrics
        self._learning = learning
        self._replica = Replica(learning, self._delay, model)
        self._windows = Windowing(model) if self._keeps_windows and model.spec.windows else None
        self.costing = Costing(model.loss)
        self.classes: tuple[str, ...] | None = None  # of the predictions that it is making
        self._clock = 0.0  # of the latest event, in the unit of the delay
        rescales = learning.tunes_rates and model.spec.scaling and model.spec.features.numeric
        self._rescaling = Rescaling(model.spec) if rescales else None
        self._late_scaling = LateScaling(model.spec)
        self._warm_up: WarmUp | None = None
        self._reject_bytes = 0
        self._check_every = (
            max(_LATE_SCALING_CHECK_EVENTS // learning.batch_size, 1) * learning.batch_size
        )
        self._workers = 1.0
        self._reset({})

    def follow(self, model: ModelState, changed: Sequence[BlockPart] | None) -> None:
        """Take in a commit's changes."""
        self.model = model
        if not self._delay.is_time:  # others' events pass too
            self._clock = max(self._clock, float(model.head.total("learned")))
        if changed is None:
            self._replica.replace(model)
            self._windows = self._windows and Windowing(model)
        else:
            if self._windows:
                self._windows.follow(changed)
            self._replica.follow(changed, self._clock if self._workers > 1 else None)

    def start(self, offsets: Mapping[Partition, int], workers: float) -> None:
        """Discard unsent work and go on at `offsets`, as one of about `workers` equals."""
        self._replica.discard()
        if self._windows:
            self._windows.take_changes()
        self._workers = workers
        self._reset(offsets)

    @property
    def has_work(self) -> bool:
        return bool(self.work) or self._warm_up is not None or self._new_class is not None

    @property
    def is_warming_up(self) -> bool:
        return self.model.head.scaling is None

    @property
    def is_full(self) -> bool:
        if self._warm_up:
            return self._warm_up.room <= 0
        if self._new_class is not None:
            return True
        overflows = self._reject_bytes > _MAX_UNSENT_REJECT_BYTES or self._replica.touches_over(
            weights_a_partial(self._workers)
        )
        if self._windows:
            overflows |= self._windows.is_full or (self.work.reached_ms or 0) > self._last_ms
        rescales = self._rescaling is not None and self._rescaling.proposal is not None
        is_urgent = (
            overflows
            or rescales
            or (self.work.events % self._check_every == 0 and self._late_scaling.is_ready)
        )
        return self.work.events > 0 and (self.work.events >= self._budget or is_urgent)

    def learn(self, batch: Batch, start: int) -> int:
        """Learn from `start` until the batch ends or a partial is full; give where it stopped."""
        self.last_batch = (self.model.spec, batch) if len(batch) else self.last_batch
        if not self.has_work:
            self._begin()
        if self.work.first_ms is None and batch.times is not None and start < len(batch):
            self.work.first_ms = float(batch.times[start])
        while start < len(batch) and not self.is_full:
            if self.is_warming_up:
                self._warm_up = self._warm_up or WarmUp(self.featurizer)
                stop = min(len(batch), start + self._warm_up.room)
                start = self._warm_up.add(self._with_windows(batch, start, stop), start)
                self._settle_windows(start)
            else:
                start = self._learn_some(batch, start)
            if batch.times is not None and start < len(batch):
                self.work.reached_ms = float(batch.times[start])
        if batch.times is not None and start == len(batch):
            self.work.reached_ms = batch.reached_ms
        return start

    def finish(self, batch: Batch) -> None:
        """Note what a batch says beyond its events, once they are all learned."""
        if self._warm_up:
            self._gaps.append(batch)
        else:
            self.work.pass_gaps(batch)

    def cut(self, topic_ids: dict[str, str], reading: Collection[Partition] = ()) -> Cut:
        """Close the work as a partial, and put the replica back to the model."""
        warm_up = self._learn_warm_up(self._warm_up) if self._warm_up else None
        scales_late = warm_up is None and self._late_scaling.is_ready
        scaling = self._late_scaling.scaled(self._scaling) if scales_late else warm_up
        if self._new_class is not None:
            scaling = merge_scaling(self._new_class, self._scaling if scaling is None else scaling)
        spans, rescaling = self.work.spans(reading), None
        if self._rescaling and self._rescaling.proposal is not None:
            rescaling, self._rescaling.proposal = self._rescaling.proposal.tobytes(), None
        partial = Partial(
            model_id=self.model.head.model_id,
            epoch=self.model.head.epoch,
            topic_ids=topic_ids,
            spans=tuple(spans.values()),
            rejects=dict(Counter(reject.reason for reject in self.rejects)),
            costs=self.work.costs.as_record(list(spans)),
            share=1.0 if warm_up is not None else 1 / self._workers,
            scaling=None if scaling is None else scaling.tobytes(),
            rescaling=rescaling,
            class_names=self._class_names,
            warm_up=warm_up is not None,
            tuning_before=self.model.head.tuning,
            tuning_after=self._replica.tuning.tobytes(),
            presence=self._presence.tobytes(),
            blocks=self._replica.take_changes()
            + (self._windows.take_changes() if self._windows else ()),
        )
        cut = Cut(partial, self.rejects)
        self._reset(self.work.next_offsets())
        return cut

    def _learn_some(self, batch: Batch, start: int) -> int:
        stop = min(len(batch), start + self._events_until_check())
        if self._windows and batch.times is not None:
            stop = min(stop, max(int(batch.times.searchsorted(self._last_ms, "right")), start + 1))
        batch = self._with_windows(batch, start, stop)
        if batch.ready and batch.ready.scaling == self.model.head.scaling:
            rows = batch.ready.rows.part(start, stop)
        else:
            rows = self.featurizer.rows(batch.cells, self._scaling, start, stop, labelled=True)
        if self.classes is not None:
            rows = self._of_known_classes(batch, start, rows)
        held = BatchRange(batch, start, start + len(rows.status))
        self._settle_windows(held.stop)
        if len(rows.status):
            if self._late_scaling.is_watching(self._scaling):
                self._late_scaling.observe(rows.numbers[rows.status == reasons.OK], self._scaling)
            if self._rescaling:
                self._rescaling.observe(rows.numbers, self._scaling)
            self._record(held, self._lesson(held, rows, self._clock), self._scaling)
        return held.stop

    @property
    def _last_ms(self) -> float:
        """Of this partial's events. Later ones' windows would lack too much of other workers'."""
        is_bounded = self._workers > 1 and self.work.first_ms is not None
        return (self.work.first_ms or 0) + WINDOW_STRIDE_MS if is_bounded else math.inf

    def _with_windows(self, batch: Batch, start: int, stop: int) -> Batch:
        return self._windows.begin(batch, start, stop) if self._windows else batch

    def _settle_windows(self, stop: int) -> None:
        if self._windows:
            self._windows.settle(stop)

    def _reset(self, offsets: Mapping[Partition, int]) -> None:
        self.work, self.rejects, self._reject_bytes = Work(offsets), [], 0
        self._presence = no_presence(len(self.model.spec.fields))
        self._warm_up = None
        self._new_class: Array | None = None  # a scaling that has it
        self._class_names: dict[str, str] = {}
        self._gaps: list[Batch] = []

    def _begin(self) -> None:
        self._scaling, self.classes = self.model.scaling, self.model.classes
        size = self._learning.batch_size
        budget = events_a_partial(self._replica.begin(), self._workers)
        self._budget = max(budget // size, 1) * size

    def _of_known_classes(self, batch: Batch, start: int, rows: Rows) -> Rows:
        """The rows before the first of a new class. All workers must agree on that class's number,
        so it is proposed, and waits for the commit.
        """
        spec, is_new = (
            self.model.spec,
            (rows.status == reasons.OK) & (rows.labels == len(self.classes or ())),
        )
        if not is_new.any():
            return rows
        at = int(is_new.argmax())
        self._class_names = names_in(spec, batch.cells, start + at, rows.part(at, at + 1))
        self._new_class = with_new_class(
            self._scaling, spec, rows.numbers[at, -1], self._replica.tuning[AGE]
        )
        return rows.part(0, at)

    def _events_until_check(self) -> int:
        """A late scaling is looked for at fixed counts, so that batching cannot move it."""
        left = self._budget - self.work.events
        left = min(left, self._rescaling.room) if self._rescaling else left
        if self._late_scaling.is_watching(self._scaling):
            return min(left, self._check_every - self.work.events % self._check_every)
        return left

    def _learn_warm_up(self, warm_up: WarmUp) -> Array | None:
        """Score each event by a model, and a scaling, that only earlier events have shaped."""
        scored, began = 0, self._clock
        while True:
            scaling = merge_scaling(self._scaling, warm_up.scaling_before(scored))
            if self.model.spec.has_classes:
                self._class_names = warm_up.class_names
                self.classes = class_names(scaling, self.model.spec, self._class_names)
            earlier = [
                lesson for _, lesson in self._lessons(warm_up.ranges(0, scored), scaling, began)
            ]
            self._replica.relearn(earlier, self.model.loss.link(scaling, self.model.spec))
            if scored == warm_up.events:
                break
            stop = warm_up.stage_end(scored)
            for held, lesson in self._lessons(warm_up.ranges(scored, stop), scaling, self._clock):
                self._record(held, lesson, scaling)
            scored = stop
        for batch in self._gaps:
            self.work.pass_gaps(batch)
        return scaling if warm_up.usable else None

    def _lessons(
        self, ranges: Iterator[BatchRange], scaling: Array, clock: float
    ) -> Iterator[tuple[BatchRange, Lesson]]:
        for batch, start, stop in ranges:
            while start < stop:
                rows = self.featurizer.rows(batch.cells, scaling, start, stop, labelled=True)
                held = BatchRange(batch, start, start := start + len(rows.status))
                yield held, (lesson := self._lesson(held, rows, clock))
                clock = lesson.clocks[-1]

    def _lesson(self, held: BatchRange, rows: Rows, clock_before: float) -> Lesson:
        batch, start, stop = held
        if self._delay.is_time and batch.times is not None:
            return Lesson(rows, batch.times[start:stop].copy(), self._workers)
        return Lesson(
            rows, np.cumsum(rows.status == reasons.OK, dtype=float) + clock_before, self._workers
        )

    def _record(self, held: BatchRange, lesson: Lesson, scaling: Array) -> None:
        """Learn a range's rows, and account for each of them."""
        (batch, start, stop), rows, self._clock = held, lesson.rows, float(lesson.clocks[-1])
        link = self.model.loss.link(scaling, self.model.spec)
        scores = self.costing.scores(held, rows, link, *self._replica.learn(lesson, link))
        self.work.add(scores, batch.offsets[start:stop])
        sampled = np.flatnonzero(batch.offsets[start:stop] % SAMPLE_EVERY == 0)
        learned = start + sampled[rows.status[sampled] == reasons.OK]
        note_events(self.featurizer.layout.tables, batch.cells, learned, self._presence)
        if self._on_scores:
            self._on_scores(scores)
        unlearned = np.flatnonzero(rows.status).tolist()
        self.events_learned += len(rows.status) - len(unlearned)
        partitions = list(self.work.starts) if unlearned else []
        for row in unlearned:
            if rows.status[row] == reasons.SKIPPED:
                continue
            partition = partitions[batch.owners[start + row]]
            payload = (batch.payloads[start + row] if batch.payloads else None) or b""
            message = self.featurizer.explain_status(rows, row, payload)
            offset = int(batch.offsets[start + row])
            reject = reject_of(partition, offset, rows.status[row], message, payload)
            self.rejects.append(reject)
            self._reject_bytes += len(reject.payload) + 500
