"""Our records, as `schemas/` defines them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Record(msgspec.Struct, frozen=True):
    """A record whose class has the name of its schema."""


class Progress(Record, frozen=True):
    topic: str
    partition: int
    next_offset: int = 0
    learned: int = 0
    rejected: int = 0
    skipped: int = 0
    lost: int = 0
    labels: tuple[float, ...] = (0.0, 0.0, 0.0)  # their count, sum and sum of squares
    reached_ms: float | None = None
    stride_ms: float = 0.0
    inherited: int = 0

    @property
    def key(self) -> Partition:
        return Partition(self.topic, self.partition)


class Span(Record, frozen=True):
    start: int
    end: Progress


class Costs(Record, frozen=True):
    blocks: bytes = b""
    recent: bytes = b""


class KeptSnapshot(Record, frozen=True, kw_only=True):
    version: int
    time_ms: int
    learned: int
    head_offset: int
    first_offset: int
    size_bytes: int
    commit_bytes: int
    commit_bytes_at_write: int
    suspect: bool


class Tally(Record, frozen=True):
    events: float = 0.0
    weight: float = 0.0
    cost: float = 0.0
    label: float = 0.0
    label_squared: float = 0.0
    trial_weight: float = 0.0
    trusted_cost: float = 0.0
    rival_cost: float = 0.0


class Guard(Record, frozen=True, kw_only=True):
    trusted_version: int = 0
    usual: Tally = Tally()
    window: Tally = Tally()
    run: Tally = Tally()
    tail: Tally = Tally()
    windows: float = 0.0
    level_variance: float = 0.0
    cost_variance: float = 0.0
    is_on_trial: bool = False
    lead: int = 0
    had_bad_labels: bool = False
    costly_events: float = 0.0


class Pace(Record, frozen=True):
    since_ms: float | None = None
    since_events: int = 0
    is_light: bool = True


class Origin(Record, frozen=True):
    pipeline: str
    spec_digest: str
    settings: str
    commit_id: bytes
    since_version: int = 0

    @property
    def definition(self) -> tuple[str, str]:
        return self.spec_digest, self.settings


class Head(Record, frozen=True, kw_only=True):
    model_id: bytes
    commit_id: bytes
    version: int = 0
    epoch: int = 0
    time_ms: int = 0
    updates_offset: int = 0
    topic_ids: dict[str, str] = {}
    progress: tuple[Progress, ...] = ()
    former_frontiers: dict[str, tuple[Progress, ...]] = {}
    rejects: dict[str, int] = {}
    scaling: bytes | None = None
    tuning: bytes
    commit_bytes: int = 0
    snapshots: tuple[KeptSnapshot, ...] = ()
    held_reason: str | None = None
    good_version: int = 0
    guard: Guard = Guard()
    restored_version: int | None = None
    is_split_by_label: bool = False
    alone_until: int = 0
    class_names: dict[str, str] = {}
    presence: bytes = b""
    pace: Pace | None = None
    topics: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    replaced_version: int | None = None

    def frontier(self) -> dict[Partition, int]:
        return {progress.key: progress.next_offset for progress in self.progress}

    @property
    def pinned_versions(self) -> set[int]:
        """Those that the log must go on holding, with or without a snapshot of their own."""
        replaced = [] if self.replaced_version is None else [self.replaced_version]
        return {self.guard.trusted_version, *replaced}

    def total(self, count: str) -> int:
        """Events "learned", "rejected", "skipped" or "lost", over all partitions."""
        return sum(getattr(progress, count) for progress in self.progress)


class StoredColumn(Record, frozen=True):
    name: str
    width: int


class BlockPart(Record, frozen=True):
    """Some rows of a block: changes in a partial, and entries elsewhere."""

    name: str
    columns: tuple[StoredColumn, ...]
    rows: Any  # an array. The Avro part has its length, and its bytes follow that part


def size_of(parts: Sequence[BlockPart]) -> int:
    return sum(part.rows.nbytes for part in parts)


class Partial(Record, frozen=True, kw_only=True):
    model_id: bytes
    epoch: int
    topic_ids: dict[str, str]
    spans: tuple[Span, ...]
    rejects: dict[str, int]
    costs: Costs
    share: float
    scaling: bytes | None
    warm_up: bool
    tuning_before: bytes
    tuning_after: bytes
    rescaling: bytes | None = None
    class_names: dict[str, str] = {}
    presence: bytes = b""
    blocks: tuple[BlockPart, ...] = ()


class Commit(Record, frozen=True, kw_only=True):
    parent_id: bytes | None
    head: Head
    spec: str | None = None
    costs: tuple[Costs, ...] = ()
    replaces: bool = False
    blocks: tuple[BlockPart, ...] = ()


class Snapshot(Record, frozen=True, kw_only=True):
    head: Head
    head_offset: int
    spec: str
    costs: Costs
    cost_totals: bytes
    names: dict[str, str]
    precise_weights: bytes
    blocks: tuple[BlockPart, ...] = ()


class Rollback(Record, frozen=True, kw_only=True):
    model_id: bytes
    epoch: int
    version: int | None


class Promotion(Record, frozen=True, kw_only=True):
    model_id: bytes
    last_change: int
    origin: Origin
    head: Head
    spec: str
    blocks: tuple[BlockPart, ...] = ()


class Reject(Record, frozen=True, kw_only=True):
    topic: str
    partition: int
    offset: int
    reason: str
    message: str
    payload: bytes
    truncated: bool

    @property
    def key(self) -> bytes:
        return f"{self.topic}/{self.partition}/{self.offset}".encode()
