"""Folds the model log into a model. Every reader of the log does it this way."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from streamgrad.compiled import Array
from streamgrad.errors import ModelError, Unavailable
from streamgrad.model.state import ModelState
from streamgrad.model.weights import ENTRY
from streamgrad.protocol.chunks import Assembler, Assembly, Chunk, parse_chunk
from streamgrad.protocol.ports import Log, OutOfRange
from streamgrad.protocol.records import Commit, KeptSnapshot, Record, Snapshot, decode

_FIRST_WINDOW = 32  # messages to search for a snapshot, from the end
_READ_TIMEOUT_S = 10.0

# Told of each commit's changed weights, or of None when all may have changed.
Listener = Callable[[ModelState, Array | None], None]


class ModelFollower:
    def __init__(
        self,
        log: Log,
        listener: Listener | None = None,
        lock: AbstractContextManager[object] | None = None,
    ) -> None:
        """`lock` is held while the state changes."""
        self.state: ModelState | None = None
        self.head_offset = 0  # after the last chunk of the state's commit
        self.next_offset = 0
        self.checks_snapshots = False
        self.snapshots_read: list[KeptSnapshot] = []
        self._log = log
        self._listener = listener
        self._lock = lock or nullcontext()
        self._assembler = Assembler()
        self._positioned = False

    def poll(self, timeout_s: float) -> bool:
        """Fold what has arrived, and say whether there was anything."""
        if not self._positioned:
            self.catch_up()
            return True
        try:
            messages = self._log.read(timeout_s)
        except OutOfRange:
            self._positioned = False
            return self.poll(timeout_s)
        for offset, message in messages:
            self._fold(offset, message)
            self.next_offset = offset + 1
        return bool(messages)

    def catch_up(self) -> None:
        """Fold all that the log holds now."""
        if not self._positioned:
            self._position()
        end = self._log.bounds()[1]
        while self.next_offset < end:
            if not self.poll(_READ_TIMEOUT_S):
                raise Unavailable("the model log does not answer")

    def _fold(self, offset: int, message: bytes) -> None:
        chunk = parse_chunk(message)
        if chunk is None or not (chunk.kind is Commit or self.checks_snapshots):
            return
        if (assembly := self._assembler.add(offset, chunk)) is None:
            return
        if chunk.kind is Snapshot:
            self._note_snapshot(assembly)
        elif chunk.kind is Commit and self._take(*decode(Commit, assembly.joined(), ENTRY)):
            # What began before this commit ended cannot be its child.
            self.head_offset = offset + 1
            self._assembler.forget_before(offset)

    def _take(self, commit: Commit, entries: Array) -> bool:
        if commit.parent_id != (self.state.head.commit_id if self.state else None):
            return False
        if self.state is None:
            self._replace(ModelState.founded_by(commit, entries))
            return True
        with self._lock:
            self.state.apply(commit, entries)
        if self._listener:
            self._listener(self.state, None if commit.replaces else entries)
        return True

    def _replace(self, state: ModelState) -> None:
        with self._lock:
            self.state = state
        if self._listener:
            self._listener(state, None)

    def _note_snapshot(self, assembly: Assembly) -> None:
        snapshot, entries = decode(Snapshot, assembly.joined(), ENTRY)
        kept = KeptSnapshot(
            version=snapshot.head.version,
            time_ms=snapshot.head.time_ms,
            learned=snapshot.head.total("learned"),
            head_offset=snapshot.head_offset,
            first_offset=assembly.first_offset,
            weights=len(entries),
            weights_written=snapshot.head.weights_written,
        )
        self.snapshots_read.append(kept)

    def _position(self) -> None:
        """Start from the newest snapshot, or from the first commit if nothing was trimmed."""
        while True:
            start, end = self._log.bounds()
            try:
                found = self._find_snapshot(start, end)
                break
            except OutOfRange:
                continue  # trimmed meanwhile
        if found is None and start > 0:
            raise ModelError(
                f"the model log starts at offset {start} and holds no whole snapshot, so the model "
                "is lost. Give the config a new name, and model.start_from if you have an export."
            )
        if found:
            self.head_offset = found[0].head_offset
            self._replace(ModelState.from_snapshot(*found))
        else:
            with self._lock:
                self.state, self.head_offset = None, 0
        self._assembler, self.next_offset = Assembler(), self.head_offset
        self._log.seek(self.next_offset)
        self._positioned = True

    def _find_snapshot(self, start: int, end: int) -> tuple[Snapshot, Array] | None:
        """Search backwards, in growing windows, for a snapshot with all its later commits."""
        window, stop = _FIRST_WINDOW, end
        later: list[tuple[int, Chunk]] = []
        while stop > start:
            first = max(stop - window, start)
            later = read_chunks(self._log, Snapshot, first, stop) + later
            assembler = Assembler()
            whole = filter(None, (assembler.add(*chunk) for chunk in later))
            snapshots = [decode(Snapshot, assembly.joined(), ENTRY) for assembly in whole]
            if usable := [found for found in snapshots if found[0].head_offset >= start]:
                return max(usable, key=lambda found: found[0].head_offset)
            window, stop = 2 * window, first
        return None


def read_chunks(log: Log, kind: type[Record], first: int, stop: int) -> list[tuple[int, Chunk]]:
    """The chunks of one kind at the offsets from `first` up to `stop`."""
    log.seek(first)
    found = []
    while first < stop:
        if not (messages := log.read(_READ_TIMEOUT_S)):
            raise Unavailable("the model log does not answer")
        for offset, message in messages:
            if offset < stop and (chunk := parse_chunk(message)) and chunk.kind is kind:
                found.append((offset, chunk))
        first = messages[-1][0] + 1
    return found
