"""Folds the model log into a model. Every reader of the log does it this way."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from streamgrad.errors import ModelError, Unavailable
from streamgrad.model.records import BlockPart, Commit, Head, KeptSnapshot, Snapshot
from streamgrad.model.state import ModelState
from streamgrad.protocol.chunks import Assembler, Assembly, Chunk, parse_chunk
from streamgrad.protocol.ports import Log, OutOfRange
from streamgrad.protocol.snapshots import base_of

_FIRST_WINDOW = 8  # messages to search for a commit, from the end
_READ_TIMEOUT_S = 10.0
_REMEDY = "Give the config a new name, and model.start_from if you have an export."

# Told of each commit's changed rows, or of None when all may have changed.
Listener = Callable[[ModelState, Sequence[BlockPart] | None], None]


class Version(NamedTuple):
    state: ModelState
    head_offset: int


class ModelFollower:
    def __init__(
        self,
        log: Log,
        listener: Listener | None = None,
        lock: AbstractContextManager[object] | None = None,
        before_change: Callable[[Head], None] = lambda head: None,
    ) -> None:
        """`lock` is held while the state changes."""
        self.state: ModelState | None = None
        self.head_offset = 0  # after the last chunk of the state's commit
        self.next_offset = 0
        self.restarts = 0  # times that it has looked for its place in the log
        self.checks_snapshots = False
        self.snapshots_read: deque[KeptSnapshot] = deque(maxlen=16)
        self._log = log
        self._listener = listener
        self._lock = lock or nullcontext()
        self._before_change = before_change
        self._assembler = Assembler()
        self._positioned = False
        self._strangers: set[bytes] = set()  # commits that made it look for its place

    def poll(self, timeout_s: float) -> bool:
        """Fold what has arrived, and say whether there was anything."""
        if not self._positioned:
            self.catch_up()
            return True
        return self._read(timeout_s)

    def catch_up(self) -> None:
        """Fold all that the log holds now."""
        end = self._log.bounds()[1]
        self._positioned &= self.next_offset <= end
        while not self._positioned or self.next_offset < end:
            if not self._positioned:
                end = self._position()
            elif not self._read(_READ_TIMEOUT_S):
                raise Unavailable("the model log does not answer")

    def load_version(self, version: int) -> Version | None:
        """A kept or the trusted version. With None, the head was out of date and has moved on."""
        if self.state is None:
            return None
        head, reader = self.state.head, ModelFollower(self._log)
        try:
            found = reader._fold_to(base_of(head, version), version, self.head_offset)
        except OutOfRange:
            found = None
        finally:
            self._log.seek(self.next_offset)
        if found is None:
            self.catch_up()
            if self.state and self.state.head.commit_id == head.commit_id:
                raise ModelError(f"the model log has lost version {version}. {_REMEDY}")
        return found

    def _read(self, timeout_s: float) -> bool:
        try:
            messages = self._log.read(timeout_s)
        except OutOfRange:
            self._positioned = False
            return True
        for offset, message in messages:
            if chunk := parse_chunk(message):
                self._fold(offset, chunk)
            self.next_offset = offset + 1
        return bool(messages)

    def _fold(self, offset: int, chunk: Chunk) -> None:
        if not (chunk.kind is Commit or self.checks_snapshots):
            return
        if (assembly := self._assembler.add(offset, chunk)) is None:
            return
        if chunk.kind is Snapshot:
            self._note_snapshot(assembly)
        elif chunk.kind is Commit and self._take(assembly.record(Commit)):
            # What began before this commit ended cannot be its child.
            self.head_offset = offset + 1
            self._assembler.forget_before(offset)

    def _take(self, commit: Commit) -> bool:
        if not self._is_child(commit):
            self._check_history(commit)
            return False
        if self.state is None or commit.spec:
            successor = ModelState.founded_by(commit)
            successor.costs = self.state.costs if self.state else successor.costs
            self._replace(successor)
            return True
        self._before_change(commit.head)
        with self._lock:
            self.state.apply(commit)
        if self._listener:
            self._listener(self.state, None if commit.replaces else commit.blocks)
        return True

    def _is_child(self, commit: Commit) -> bool:
        return commit.parent_id == (self.state.head.commit_id if self.state else None)

    def _check_history(self, commit: Commit) -> None:
        """A commit that lost its race is never ahead. One that is shows that the log changed."""
        if self.state is None or commit.parent_id is None:
            return
        ours, theirs = self.state.head, commit.head
        is_strange = theirs.model_id != ours.model_id or theirs.version > ours.version + 1
        if is_strange and theirs.commit_id not in self._strangers:
            self._strangers.add(theirs.commit_id)
            self._positioned = False

    def _replace(self, state: ModelState) -> None:
        self._before_change(state.head)
        with self._lock:
            self.state = state
        if self._listener:
            self._listener(state, None)

    def _note_snapshot(self, assembly: Assembly) -> None:
        snapshot = assembly.record(Snapshot)
        head = snapshot.head
        if self.state is None or head.model_id != self.state.head.model_id:
            return
        kept = KeptSnapshot(
            version=head.version,
            time_ms=head.time_ms,
            learned=head.total("learned"),
            head_offset=snapshot.head_offset,
            first_offset=assembly.first_offset,
            size_bytes=len(assembly.joined()),
            commit_bytes=head.commit_bytes,
            commit_bytes_at_write=self.state.head.commit_bytes,
            suspect=head.held_reason is not None,
        )
        self.snapshots_read.append(kept)

    def _position(self) -> int:
        """Start from the newest snapshot, or else from the first commit; give the log's end."""
        while True:
            start, end = self._log.bounds()
            try:
                kept = _find_snapshot(self._log, start, end)
                if kept is None and start > 0:
                    break
                self._start_from(kept, end)
            except OutOfRange:
                continue  # trimmed meanwhile
            self._positioned, self.restarts = True, self.restarts + 1
            self.snapshots_read.clear()
            self._log.seek(self.next_offset)
            return end
        raise ModelError(
            f"the model log starts at offset {start} and holds no whole snapshot, so the model "
            f"is lost. {_REMEDY}"
        )

    def _start_from(self, kept: KeptSnapshot | None, end: int) -> None:
        self._assembler = Assembler()
        if kept is None:
            with self._lock:
                self.state, self.head_offset, self.next_offset = None, 0, 0
            return
        assembler, is_unbroken = Assembler(), kept.first_offset == kept.head_offset
        for offset, chunk in _chunks(self._log, kept.first_offset, end):
            is_unbroken &= chunk.kind is Snapshot
            whole = assembler.add(offset, chunk) if chunk.kind is Snapshot else None
            if whole and whole.first_offset == kept.first_offset:
                self._replace(ModelState.from_snapshot(whole.record(Snapshot)))
                self.head_offset = kept.head_offset
                # Another reducer's commits may lie before the snapshot's last chunk.
                self.next_offset = offset + 1 if is_unbroken else kept.head_offset
                return
        raise ModelError(f"the snapshot at offset {kept.first_offset} is damaged. {_REMEDY}")

    def _fold_to(self, base: KeptSnapshot | None, version: int, end: int) -> Version | None:
        self._start_from(base, self._log.bounds()[1])
        chunks = _chunks(self._log, self.next_offset, end)
        while self.state is None or self.state.head.version < version:
            if (found := next(chunks, None)) is None:
                return None
            self._fold(*found)
        return Version(self.state, self.head_offset)


def _find_snapshot(log: Log, start: int, end: int) -> KeptSnapshot | None:
    """Search backwards, in growing windows, for a commit that lists a snapshot to fold on from.

    It need not be a commit that won its race: all that any commit lists was read back whole.
    """
    window, stop = _FIRST_WINDOW, end
    later: list[tuple[int, Chunk]] = []
    while stop > start:
        first = max(stop - window, start)
        later = [found for found in _chunks(log, first, stop) if found[1].kind is Commit] + later
        assembler = Assembler()
        for assembly in reversed([whole for found in later if (whole := assembler.add(*found))]):
            snapshots = assembly.record(Commit).head.snapshots
            if snapshots and snapshots[-1].head_offset >= start:
                return snapshots[-1]
            if start == 0:
                return None
        window, stop = 2 * window, first
    return None


def _chunks(log: Log, first: int, stop: int) -> Iterator[tuple[int, Chunk]]:
    """The chunks at the offsets from `first` up to `stop`."""
    log.seek(first)
    while first < stop:
        if not (messages := log.read(_READ_TIMEOUT_S)):
            raise Unavailable("the model log does not answer")
        for offset, message in messages:
            if offset < stop and (chunk := parse_chunk(message)):
                yield offset, chunk
        first = messages[-1][0] + 1
