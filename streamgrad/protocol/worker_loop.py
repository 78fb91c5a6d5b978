"""A worker's part of the protocol: when to read, learn, send, wait and start over."""

import math
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from streamgrad.codecs.formats import codec_of
from streamgrad.codecs.forms import preview
from streamgrad.codecs.json.absent_fields import AbsentFields
from streamgrad.config import Config
from streamgrad.errors import DataError, Unavailable
from streamgrad.model.origins import config_in_force
from streamgrad.model.records import BlockPart, Head, Partition, Reject, size_of
from streamgrad.model.state import ModelState
from streamgrad.protocol.chunks import CHUNK_BYTES, split
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.guard import version_on_trial
from streamgrad.protocol.own_model import OwnModel
from streamgrad.protocol.pacing import Pacer, has_one_reader
from streamgrad.protocol.ports import NO_HORIZON, Batch, GroupMember, Log, NewId, RejectSink, Topics
from streamgrad.protocol.staging import Staging
from streamgrad.protocol.worker import Cut, Worker

POLL_S = 0.02
HOLD_AFTER_S = 1.0  # of waiting for a commit, before the worker turns to its group
CAUGHT_UP_SYNC_S = 0.2
_REFUSALS_BEFORE_SOLO = 2
_SOLO_PATIENCE_S = 2.0  # with a partition that sends nothing, as when it has no leader
_PACE_EVERY_S = 0.2
_LOST_CHECK_S = 5.0
_WORK_A_SYNC = 10  # times as long as the last sync took
_MOST_STRETCH = 5  # times `sync.interval_s`


@dataclass(frozen=True, kw_only=True)
class WorkerPorts:
    source: GroupMember
    topics: Topics
    updates: Log
    model_log: Log
    rejects: RejectSink
    new_id: NewId
    chunk_bytes: int = CHUNK_BYTES


@dataclass
class WorkerStats:
    outcomes: Counter[str] = field(default_factory=Counter)  # of partials
    bytes_sent: int = 0


def seconds_a_partial(interval_s: float, caught_up: bool, last_sync_s: float) -> float:
    """Behind the topic, costly syncs would only put the model further behind.

    >>> [seconds_a_partial(1.0, False, took_s) for took_s in (0.01, 0.3, 60.0)]
    [1.0, 3.0, 5.0]
    >>> seconds_a_partial(1.0, True, 60.0)
    0.2
    """
    if caught_up:
        return min(interval_s, CAUGHT_UP_SYNC_S)
    return min(max(interval_s, _WORK_A_SYNC * last_sync_s), _MOST_STRETCH * interval_s)


def _is_redefined(old: ModelState, new: ModelState) -> bool:
    return (old.spec, old.head.origins) != (new.spec, new.head.origins)


class WorkerLoop:
    """Call `step` again and again. If it raises `Unavailable`, go on calling it."""

    def __init__(self, config: Config, ports: WorkerPorts, expects_more: bool = True) -> None:
        """Without `expects_more`, a worker that has caught up does not wait for further events."""
        self.follower = ModelFollower(ports.model_log, self._on_commit)
        self.worker: Worker | None = None
        self.stats = WorkerStats()
        self.in_flight: int | None = None  # the offset of the partial's last chunk
        self._config = config
        self._ports = ports
        self._own = OwnModel(config)
        self._generation: int | None = None  # of the assignment that the source is placed for
        self._topic_ids: dict[str, str] = {}
        self._batch: Batch | None = None
        self._cursor = 0
        self._reading: Collection[Partition] = ()
        self._pacer, self._horizon = Pacer(ports.topics), NO_HORIZON
        self._paced_for: tuple[Head | None, float] = None, 0.0
        self._expects_more = expects_more
        self._began_s = self._sent_s = self._checked_s = self._placed_s = 0.0
        self._sync_took_s = 0.0
        self._sent_to: dict[Partition, int] = {}
        self._refusals = 0
        self._solo: deque[Partition] = deque()
        self._rejects_at_start = 0
        self._first_reject: Reject | None = None
        self._absent: AbsentFields | None = None  # until a new model has learned something

    def step(self, now_s: float) -> None:
        if not (self.worker and self.worker.has_work):
            self.follower.poll(POLL_S if self.in_flight is not None or not self.worker else 0)
            while self.in_flight is None and self.follower.poll(0):
                pass
            self._began_s = now_s
        if self.worker is None or self._awaits_commit(self.worker, now_s):
            return
        if not self.worker.has_work:
            self._prepare(self.worker, now_s)
        if not self._is_placed(self.worker):
            self._start_at_frontier(self.worker)
            self._placed_s = now_s
        caught_up = self._learn(self.worker, now_s)
        is_overdue = now_s - self._placed_s > _SOLO_PATIENCE_S
        if self._generation != self._ports.source.generation:
            self._discard(self.worker)
        elif self.worker.has_work and self._is_due(self.worker, now_s - self._began_s, caught_up):
            self._send(self.worker, now_s)
        elif self._solo and not self.worker.has_work and (caught_up or is_overdue):
            self._next_solo()

    def flush(self, now_s: float) -> None:
        """Send unsent work before stopping, unless it is too little to fix a scaling from."""
        if self.worker and self.worker.has_work and not self.worker.is_warming_up:
            self._send(self.worker, now_s)

    def await_commit(self, now_s: float) -> None:
        """Like `step`, but learn nothing more."""
        self.follower.poll(POLL_S)
        if self.worker:
            self._awaits_commit(self.worker, now_s)

    def _on_commit(self, model: ModelState, changed: Sequence[BlockPart] | None) -> None:
        if self.worker is None:
            self.worker = Worker(config_in_force(self._config, model), model, keeps_windows=True)
            has_schema = codec_of(self._config.require_source().format).has_schema
            if not has_schema and not model.head.total("learned"):
                self._absent = AbsentFields(model.spec.tree(), model.spec.optional_fields())
        elif changed is None and _is_redefined(self.worker.model, model):
            self.worker.start_anew(config_in_force(self._config, model), model)
            self._batch = self._generation = self._absent = None
        else:
            self.worker.follow(model, changed)

    def _prepare(self, worker: Worker, now_s: float) -> None:
        """Take up what the latest version asks of the next partial."""
        self._own.require(self.follower)
        head, ports = worker.model.head, self._ports
        if (
            head is self._paced_for[0]
            and now_s - self._paced_for[1] < _PACE_EVERY_S
            and self._is_placed(worker)
        ):
            return
        if (version := version_on_trial(head)) != (
            worker.costing.trusted and worker.costing.trusted.head.version
        ):
            found = None if version is None else self.follower.load_version(version)
            worker.costing.trusted, head = found and found.state, worker.model.head
        ports.source.read_as_one(ports.topics.partitions() if has_one_reader(head) else None)
        self._horizon = self._pacer.horizon(head, set(ports.source.assignment), now_s)
        self._paced_for = head, now_s

    def _awaits_commit(self, worker: Worker, now_s: float) -> bool:
        if self.in_flight is None:
            return False
        if worker.model.head.updates_offset <= self.in_flight:
            if now_s - self._sent_s > HOLD_AFTER_S:
                self._discard(worker)
                self._ports.source.read_from({})
                self._ports.source.poll(0)
                self._give_up_if_lost(self.in_flight, now_s)
            return True
        self.in_flight, self._sync_took_s = None, now_s - self._sent_s
        frontier = worker.model.head.frontier()
        accepted = all(frontier.get(key, 0) == offset for key, offset in self._sent_to.items())
        self.stats.outcomes["accepted" if accepted else "refused"] += 1
        self._ports.source.report({key: frontier.get(key, 0) for key in worker.work.starts})
        self._refusals = 0 if accepted else self._refusals + 1
        if self._solo:
            self._next_solo()
        elif self._refusals >= _REFUSALS_BEFORE_SOLO and len(self._ports.source.assignment) > 1:
            # One contested partition must not starve the others: give each a partial of its own.
            self._solo, self._generation = deque(self._ports.source.assignment), None
        return False

    def _give_up_if_lost(self, offset: int, now_s: float) -> None:
        """No commit will pass a partial whose topic was made anew, or lost its tail."""
        if now_s - max(self._checked_s, self._sent_s) > _LOST_CHECK_S:
            self._checked_s = now_s
            if self._ports.updates.bounds()[1] <= offset:
                self.in_flight = None
                self.stats.outcomes["undelivered"] += 1

    def _next_solo(self) -> None:
        self._solo.popleft()
        self._generation, self._refusals = None, 0

    def _is_placed(self, worker: Worker) -> bool:
        if self._generation != self._ports.source.generation:
            return False
        if worker.has_work:
            return True
        head = worker.model.head
        frontier = head.frontier()
        return head.topic_ids == self._topic_ids and all(
            frontier.get(key, 0) == offset for key, offset in worker.work.starts.items()
        )

    def _discard(self, worker: Worker) -> None:
        worker.start(worker.work.starts, workers=1)
        self._batch, self._generation = None, None

    def _start_at_frontier(self, worker: Worker) -> None:
        source, head = self._ports.source, worker.model.head
        self._discard(worker)
        source.decode_for(worker.model.spec)
        generation, frontier = source.generation, head.frontier()
        offsets = {partition: frontier.get(partition, 0) for partition in source.assignment}
        self._solo = deque(partition for partition in self._solo if partition in offsets)
        worker.start(offsets, len(self._ports.topics.partitions()) / max(len(offsets), 1))
        read = {self._solo[0]: offsets[self._solo[0]]} if self._solo else offsets
        self._staging, self._reading = (
            Staging(worker.model.spec, source.assignment, read),
            set(read),
        )
        source.read_from(self._staging.offsets_to_read(self._ports.topics))
        source.report(offsets)
        self._generation, self._topic_ids = generation, head.topic_ids

    def _learn(self, worker: Worker, now_s: float) -> bool:
        """Learn some events, and say whether the source had no more for now."""
        if self._batch is None:
            horizon = self._horizon._replace(at_least=0) if worker.has_work else self._horizon
            polled = self._ports.source.poll(POLL_S, horizon)
            if self._generation != self._ports.source.generation:
                return False
            self._check_names(polled, worker)
            self._batch, self._cursor = self._staging.apply(polled), 0
        batch = self._batch
        if batch.starts and worker.is_warming_up:
            self._send_loss(worker, batch, now_s)
            return False
        self._cursor = worker.learn(batch, self._cursor)
        self._stop_if_all_rejected(worker)
        if self._cursor < len(batch):
            return False
        worker.finish(batch)
        self._batch = None
        return batch.drained

    def _check_names(self, batch: Batch, worker: Worker) -> None:
        """A misspelt field must stop a new pipeline, before it has learned without it."""
        if self._absent and worker.model.head.total("learned"):
            self._absent.finish(is_fatal=False)
            self._absent = None
        if self._absent:
            self._absent.note(batch.cells)
            self._absent.note_batch(batch.payloads, ", ".join(self._config.require_source().topics))

    def _send_loss(self, worker: Worker, batch: Batch, now_s: float) -> None:
        """A warm-up has no place for what retention took, so that goes first and alone."""
        self._discard(worker)
        worker.learn(batch, len(batch))
        worker.finish(replace(batch, ends={}))
        if worker.has_work:
            self._send(worker, now_s)

    def _is_due(self, worker: Worker, waited_s: float, caught_up: bool) -> bool:
        sync = self._config.sync
        if worker.is_full or (worker.work.reached_ms or -math.inf) > self._horizon.until_ms:
            return True
        if caught_up and not self._expects_more:
            # A warm-up lets another worker's fuller one go first.
            return not worker.is_warming_up or waited_s >= min(sync.warmup_s, CAUGHT_UP_SYNC_S)
        if worker.is_warming_up:
            return waited_s >= sync.warmup_s
        return waited_s >= seconds_a_partial(sync.interval_s, caught_up, self._sync_took_s)

    def _stop_if_all_rejected(self, worker: Worker, cut: Cut | None = None) -> None:
        """A wrong schema or field name must not turn the whole backlog into rejects."""
        rejects = cut.rejects if cut else worker.rejects
        count = self._rejects_at_start + len(rejects)
        if worker.events_learned or not rejects:
            return
        self._first_reject = self._first_reject or rejects[0]
        if 0 < self._config.require_source().stop_after_rejects <= count:
            first = self._first_reject
            raise DataError(
                f"all of the first {count:,} events were rejected, as at "
                f"{first.topic}[{first.partition}] offset {first.offset}: {first.message}\n"
                f"That event is: {preview(first.payload)}\n"
                "Fix the config, or set source.stop_after_rejects = 0 to pass over them."
            )
        self._rejects_at_start = count if cut else self._rejects_at_start

    def _send(self, worker: Worker, now_s: float) -> None:
        ports, generation = self._ports, self._generation
        self._generation = None  # so that any failure below starts over at the frontier
        cut = worker.cut(self._topic_ids, self._reading)
        self._stop_if_all_rejected(worker, cut)
        if unknown := ports.topics.ids().items() - self._topic_ids.items():
            # The events may be of the new topic, and must not pass for the old one's.
            raise Unavailable(f"no reducer has taken up the new topic {min(unknown)[0]} yet")
        try:
            ports.rejects.deliver(cut.rejects)  # a commit must never count a reject that was lost
            chunks = split(cut.partial, ports.new_id(), ports.chunk_bytes)
            self.in_flight = ports.updates.append(chunks)
        except Unavailable:
            self.stats.outcomes["undelivered"] += 1
            raise
        self.stats.bytes_sent += size_of(cut.partial.blocks)
        self._sent_to = {span.end.key: span.end.next_offset for span in cut.partial.spans}
        self._generation, self._sent_s = generation, now_s
