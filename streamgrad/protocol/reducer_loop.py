"""The reducer's part of the protocol: found the model, commit partials, snapshot and trim."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.errors import BrokerError, Unavailable
from streamgrad.features.spec import Spec
from streamgrad.model.origins import config_in_force, origin_of
from streamgrad.model.records import BlockPart, Head, Pace, Partial, Promotion, Record, Rollback
from streamgrad.model.state import ModelState
from streamgrad.protocol.chunks import CHUNK_BYTES, Assembler, parse_chunk, split
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.guard import judged, version_to_restore
from streamgrad.protocol.own_model import OwnModel
from streamgrad.protocol.ports import Log, NewId, OutOfRange, Topics
from streamgrad.protocol.promotion import may_promote, promoting
from streamgrad.protocol.reducer import Reducer, continuing, first_commit, with_topics
from streamgrad.protocol.rollback import may_restore, restoring
from streamgrad.protocol.snapshots import kept_after, log_start, snapshot_due, version_to_copy

POLL_S = 0.1
_TOPIC_CHECK_S = 2.0
_UNFINISHED_KEPT_S = 120.0  # a partial that is not whole by then is of a worker that died


@dataclass(frozen=True, kw_only=True)
class ReducerPorts:
    topics: Topics
    updates: Log
    model_log: Log
    is_leader: Callable[[], bool]  # only saves work: two leaders cannot fork the model
    new_id: NewId
    load_seed: Callable[[], ModelState | None] = lambda: None
    stopwatch: Callable[[], float] = lambda: 0.0
    chunk_bytes: int = CHUNK_BYTES


@dataclass
class ReducerStats:
    outcomes: Counter[str] = field(default_factory=Counter)  # of partials
    commits: int = 0
    merge_s: float = 0.0  # spent on those commits, by the ports' stopwatch
    is_leader: bool = False
    trim_refusal: str | None = None
    trimmed_at_bytes: int | None = None  # of all commits, when the first trim was refused


@dataclass
class _Updates:
    partials: list[Partial] = field(default_factory=list)
    rollback: Rollback | None = None
    promotion: Promotion | None = None
    are_awaited: bool = False  # whether a writer now waits for a commit


class ReducerLoop:
    """Call `step` again and again. If it raises `Unavailable`, go on calling it."""

    def __init__(self, config: Config, ports: ReducerPorts) -> None:
        self.follower = ModelFollower(ports.model_log, self._on_commit)
        self.follower.checks_snapshots = True
        self.stats = ReducerStats()
        self._config = config
        self._ports = ports
        self._own = OwnModel(config)
        self._restarts = 0  # of the follower
        self._reducer = Reducer(config)
        self._assembler = Assembler()
        self._updates_offset = 0
        self._reading_for: bytes | None = None  # the commit that reading the updates goes on from
        self._written_to = 0  # in the model log; nothing is decided before it is read back
        self._trimmed_for: object = None  # the snapshots that were kept at the last trim
        self._swept = (0.0, 0)  # when unfinished partials were last dropped, and the offset then
        self._topics_checked_s = -_TOPIC_CHECK_S

    def step(self, now_s: float) -> None:
        """`now_s` counts from 1970."""
        self.stats.is_leader = self._ports.is_leader()
        if self._restarts != self.follower.restarts:  # the log may be shorter than it was
            self._restarts, self._written_to = self.follower.restarts, 0
        waits = not self.stats.is_leader or self.follower.next_offset < self._written_to
        if self.follower.poll(POLL_S if waits else 0):
            return
        self._own.require(self.follower)
        if waits:
            return
        model = self.follower.state
        if model is None:
            self._found(now_s)
            return
        self._trim(model.head)
        head = self._updated(model.head, now_s)
        if head == model.head and snapshot_due(head, now_s, self._config.sync):
            self._write_snapshot(model)
            return
        updates = self._read_updates(head, POLL_S if head == model.head else 0, now_s)
        if updates.are_awaited or head != model.head:
            self._commit(model, head, updates, now_s)

    def _on_commit(self, model: ModelState, changed: Sequence[BlockPart] | None) -> None:
        if changed is None:
            self._reducer = Reducer(config_in_force(self._config, model))

    def _updated(self, head: Head, now_s: float) -> Head:
        """The head with the snapshots that were read back, and the source topics as they are."""
        if head.topics != (topics := self._config.require_source().topics):
            head = replace(head, topics=topics)
        if now_s - self._topics_checked_s >= _TOPIC_CHECK_S:
            self._topics_checked_s = now_s
            with suppress(Unavailable):  # partials that are on their way still count
                head = with_topics(head, self._ports.topics.ids())
        if read_back := list(self.follower.snapshots_read):
            self.follower.snapshots_read.clear()
            head = replace(head, snapshots=kept_after(head, read_back, self._config.sync))
        return head

    def _write_snapshot(self, model: ModelState) -> None:
        """Copies go first, so that a new reader need not read through them."""
        version = version_to_copy(model.head, self._config.sync)
        if version is None:
            self._append(model.snapshot(self.follower.head_offset))
        elif found := self.follower.load_version(version):
            self._append(found.state.snapshot(found.head_offset))

    def _found(self, now_s: float) -> None:
        config, ports = self._config, self._ports
        # Ids first: a topic made anew in between then gets its frontier reset.
        topic_ids = ports.topics.ids()
        starts, now_ms = ports.topics.start_offsets(), int(now_s * 1000)
        seed = ports.load_seed()
        commit = first_commit(Spec.of(config), ports.new_id(), topic_ids, starts, now_ms, seed)
        commit = continuing(commit, seed) if seed else commit
        starts = commit.head.frontier()
        backlog = sum(ports.topics.end_offsets(starts).values()) - sum(starts.values())
        alone_until = min(backlog, config.sync.alone_events)
        has_pace = Spec.of(config).windows and config.sync.alone_rate and not config.join
        head = replace(
            commit.head,
            alone_until=alone_until,
            pace=Pace() if has_pace else None,
            topics=config.require_source().topics,
        )
        self._append(replace(commit, head=head))

    def _read_updates(self, head: Head, timeout_s: float, now_s: float) -> _Updates:
        """What has arrived whole."""
        log, updates = self._ports.updates, _Updates()
        if self._reading_for != head.commit_id:
            self._seek_updates(head.updates_offset, head)
        try:
            messages = log.read(timeout_s)
        except OutOfRange:
            # Either another reducer has moved on, and our commit will lose, or the topic is new.
            self._reading_for = None
            self._seek_updates(log.bounds()[0], head)
            return _Updates(are_awaited=True)
        # All that was read is committed in the end, also the first chunks of a worker that died.
        updates.are_awaited = not messages and self._updates_offset != head.updates_offset
        if now_s - self._swept[0] > _UNFINISHED_KEPT_S:
            self._assembler.forget_before(self._swept[1])
            self._swept = now_s, self._updates_offset
        for offset, message in messages:
            self._updates_offset = offset + 1
            chunk = parse_chunk(message)
            updates.are_awaited |= chunk is None or chunk.is_last
            if chunk is None or (assembly := self._assembler.add(offset, chunk)) is None:
                continue
            if chunk.kind is Partial:
                updates.partials.append(assembly.record(Partial))
            elif chunk.kind is Rollback:
                request = assembly.record(Rollback)
                updates.rollback = request if may_restore(head, request) else updates.rollback
            elif chunk.kind is Promotion and may_promote(head, asked := assembly.record(Promotion)):
                updates.promotion = asked
        return updates

    def _seek_updates(self, offset: int, head: Head) -> None:
        self._ports.updates.seek(offset)
        self._assembler, self._updates_offset, self._reading_for = (
            Assembler(),
            offset,
            head.commit_id,
        )

    def _commit(self, model: ModelState, head: Head, updates: _Updates, now_s: float) -> None:
        self._reading_for = commit_id = self._ports.new_id()
        head = replace(
            head,
            commit_id=commit_id,
            updates_offset=self._updates_offset,
            time_ms=int(now_s * 1000),
        )
        began_s, partials = self._ports.stopwatch(), updates.partials
        version = updates.rollback.version if updates.rollback else version_to_restore(head)
        refusals = ["old_epoch"] * len(partials)
        if updates.promotion:
            commit = promoting(model, head, updates.promotion, origin_of(self._config, head))
        elif updates.rollback or version is not None:
            found = None if version is None else self.follower.load_version(version)
            if version is not None and found is None:
                return  # another reducer has moved on, and trimmed it
            commit = restoring(model, head, found.state if found else None)
        else:
            commit, refusals = self._reducer.propose(model, head, partials)
            commit = replace(commit, head=judged(commit, model, self._config.sync.guard))
        self._append(commit)
        self.stats.outcomes.update(refusals, accepted=len(partials) - len(refusals))
        self.stats.commits += 1
        self.stats.merge_s += self._ports.stopwatch() - began_s

    def _append(self, record: Record) -> None:
        chunks = split(record, self._ports.new_id(), self._ports.chunk_bytes)
        self._written_to = self._ports.model_log.append(chunks) + 1

    def _trim(self, head: Head) -> None:
        """Delete only what a commit that was read back says nobody needs."""
        if head.snapshots and head.snapshots != self._trimmed_for:
            self._trimmed_for = head.snapshots
            stats = self.stats
            try:
                self._ports.model_log.trim(log_start(head))
                self._ports.updates.trim(head.updates_offset)
                stats.trim_refusal = stats.trimmed_at_bytes = None
            except Unavailable:  # learning need not wait: the next snapshot trims again
                pass
            except BrokerError as error:
                stats.trim_refusal = str(error)
                stats.trimmed_at_bytes = (
                    stats.trimmed_at_bytes or head.snapshots[0].commit_bytes or 1
                )
