"""The reducer's part of the protocol: found the model, commit partials, snapshot and trim."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from streamgrad.compiled import Array
from streamgrad.config import Config
from streamgrad.features.spec import Spec
from streamgrad.model.merge import CHANGE
from streamgrad.model.state import ModelState
from streamgrad.protocol.chunks import CHUNK_BYTES, Assembler, parse_chunk, split
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.ports import Log, NewId, OutOfRange, Topics
from streamgrad.protocol.records import Head, KeptSnapshot, Partial, Record, decode
from streamgrad.protocol.reducer import Reducer, first_commit, with_topics
from streamgrad.protocol.snapshots import kept_after, snapshot_due

POLL_S = 0.1
_TOPIC_CHECK_S = 2.0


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


class ReducerLoop:
    """Call `step` again and again. If it raises `Unavailable`, go on calling it."""

    def __init__(self, config: Config, ports: ReducerPorts) -> None:
        self.follower = ModelFollower(ports.model_log, self._on_commit)
        self.follower.checks_snapshots = True
        self.stats = ReducerStats()
        self._config = config
        self._ports = ports
        self._reducer = Reducer(config.model)
        self._assembler = Assembler()
        self._updates_offset = 0
        self._reading_for: bytes | None = None  # the commit that reading the updates goes on from
        self._written_to = 0  # in the model log; nothing is decided before it is read back
        self._trimmed_before = 0
        self._topics_checked_s = -_TOPIC_CHECK_S

    def step(self, now_s: float) -> None:
        """`now_s` counts from 1970."""
        self.stats.is_leader = self._ports.is_leader()
        waits = not self.stats.is_leader or self.follower.next_offset < self._written_to
        if self.follower.poll(POLL_S if waits else 0) or waits:
            return
        model = self.follower.state
        if model is None:
            self._found(now_s)
            return
        self._trim(model.head)
        head = replace(
            model.head, snapshots=kept_after(model.head, self._take_snapshots(), self._config.sync)
        )
        if now_s - self._topics_checked_s >= _TOPIC_CHECK_S:
            self._topics_checked_s = now_s
            head = with_topics(head, self._ports.topics.ids())
        if head == model.head and snapshot_due(head, now_s, self._config.sync):
            self._append(*model.snapshot(self.follower.head_offset))
            return
        partials, read_further = self._read_partials(head, POLL_S if head == model.head else 0)
        if read_further or head != model.head:
            self._commit(model, head, partials, now_s)

    def _on_commit(self, model: ModelState, changed: Array | None) -> None:
        if changed is None:
            model.require_spec(Spec.of(self._config))

    def _take_snapshots(self) -> list[KeptSnapshot]:
        read, self.follower.snapshots_read = self.follower.snapshots_read, []
        return read

    def _found(self, now_s: float) -> None:
        config, ports = self._config, self._ports
        # Ids first: a topic made anew in between then gets its frontier reset.
        topic_ids = ports.topics.ids()
        commit = first_commit(
            Spec.of(config),
            ports.new_id(),
            topic_ids,
            ports.topics.start_offsets(),
            int(now_s * 1000),
            ports.load_seed(),
        )
        self._append(*commit)

    def _read_partials(
        self, head: Head, timeout_s: float
    ) -> tuple[list[tuple[Partial, Array]], bool]:
        """The partials that have arrived whole, and whether a worker now awaits a commit."""
        updates = self._ports.updates
        if self._reading_for != head.commit_id:
            self._seek_updates(head.updates_offset, head)
        try:
            messages = updates.read(timeout_s)
        except OutOfRange:
            # Either another reducer has moved on, and our commit will lose, or the topic is new.
            self._seek_updates(updates.bounds()[0], head)
            return [], True
        partials, read_further = [], False
        for offset, message in messages:
            self._updates_offset = offset + 1
            chunk = parse_chunk(message)
            read_further |= chunk is None or chunk.is_last
            if chunk and chunk.kind is Partial and (assembly := self._assembler.add(offset, chunk)):
                partials.append(decode(Partial, assembly.joined(), CHANGE))
        return partials, read_further

    def _seek_updates(self, offset: int, head: Head) -> None:
        self._ports.updates.seek(offset)
        self._assembler, self._updates_offset, self._reading_for = (
            Assembler(),
            offset,
            head.commit_id,
        )

    def _commit(
        self, model: ModelState, head: Head, partials: list[tuple[Partial, Array]], now_s: float
    ) -> None:
        self._reading_for = commit_id = self._ports.new_id()
        head = replace(
            head,
            commit_id=commit_id,
            updates_offset=self._updates_offset,
            time_ms=int(now_s * 1000),
        )
        began_s = self._ports.stopwatch()
        commit, entries, refusals = self._reducer.propose(model, head, partials)
        self._append(commit, entries)
        self.stats.outcomes.update(refusals, accepted=len(partials) - len(refusals))
        self.stats.commits += 1
        self.stats.merge_s += self._ports.stopwatch() - began_s

    def _append(self, record: Record, entries: Array) -> None:
        chunks = split(record, entries, self._ports.new_id(), self._ports.chunk_bytes)
        self._written_to = self._ports.model_log.append(chunks) + 1

    def _trim(self, head: Head) -> None:
        """Delete only what a commit that was read back says nobody needs."""
        if head.snapshots and head.snapshots[-1].head_offset > self._trimmed_before:
            self._ports.model_log.trim(
                head.snapshots[0].head_offset if len(head.snapshots) > 1 else 0
            )
            self._ports.updates.trim(head.updates_offset)
            self._trimmed_before = head.snapshots[-1].head_offset
