"""Our records, as `schemas/` defines them, and their encoding."""

import io
import json
import struct
import zlib
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import fastavro
import msgspec
import numpy as np
from fastavro.schema import to_parsing_canonical_form

from streamgrad import schemas
from streamgrad.jit import Array
from streamgrad.model import format_1

FORMAT_VERSION = 2
NO_WEIGHTS = np.empty(0, np.uint8)
_SIZES = struct.Struct("<II")  # of the schema and the datum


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


class Guard(Record, frozen=True, kw_only=True):
    trusted_version: int = 0
    usual: Tally = Tally()
    window: Tally = Tally()
    flat: Tally = Tally()
    costly_events: float = 0.0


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
    presence: bytes = b""

    def frontier(self) -> dict[Partition, int]:
        return {progress.key: progress.next_offset for progress in self.progress}

    def total(self, count: str) -> int:
        """Events "learned", "rejected", "skipped" or "lost", over all partitions."""
        return sum(getattr(progress, count) for progress in self.progress)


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
    presence: bytes = b""


class Commit(Record, frozen=True, kw_only=True):
    parent_id: bytes | None
    head: Head
    spec: str | None = None
    costs: tuple[Costs, ...] = ()
    replaces: bool = False


class Snapshot(Record, frozen=True, kw_only=True):
    head: Head
    head_offset: int
    spec: str
    costs: Costs
    cost_totals: bytes
    names: dict[str, str]
    precise_weights: bytes


class Rollback(Record, frozen=True, kw_only=True):
    model_id: bytes
    epoch: int
    version: int | None


class Reject(Record, frozen=True, kw_only=True):
    topic: str
    partition: int
    offset: int
    reason: str
    message: str
    payload: bytes
    truncated: bool


R = TypeVar("R", bound=Record)


def to_avro(record: Record) -> bytes:
    output, values = io.BytesIO(), msgspec.to_builtins(record, builtin_types=[bytes])
    schema = schemas.load(type(record).__name__)
    fastavro.schemaless_writer(output, schema, values, disable_tuple_notation=True)
    return output.getvalue()


def from_avro(kind: type[R], encoded: bytes) -> R:
    values = fastavro.schemaless_reader(io.BytesIO(encoded), schemas.load(kind.__name__))
    return msgspec.convert(values, kind, builtin_types=[bytes])


def encode(record: Record, weights: Array) -> list[memoryview]:
    """A record and its weights, in parts, so that the weights are not copied."""
    schema, datum = _packed_schema(type(record).__name__), to_avro(record)
    datum += bytes(-len(schema + datum) % 8)  # aligns the weights
    header = _SIZES.pack(len(schema), len(datum)) + schema + datum
    return [memoryview(header), weights.view(np.uint8).data]


def decode(
    kind: type[R], encoded: Array, entry: np.dtype[np.void], version: int = FORMAT_VERSION
) -> tuple[R, Array]:
    """Fields that the writer did not know get their defaults; those that we do not, are dropped."""
    if version == 1:
        values, weights_start = format_1.read_record(kind.__name__, encoded)
    else:
        schema_size, datum_size = _SIZES.unpack_from(encoded.data)
        header = io.BytesIO(encoded[_SIZES.size :][: schema_size + datum_size].tobytes())
        values = fastavro.schemaless_reader(header, _unpacked_schema(header.read(schema_size)))
        weights_start = _SIZES.size + schema_size + datum_size
    return msgspec.convert(values, kind, builtin_types=[bytes]), encoded[weights_start:].view(entry)


@cache
def _packed_schema(name: str) -> bytes:
    return zlib.compress(to_parsing_canonical_form(schemas.load(name)).encode())


@lru_cache(maxsize=32)
def _unpacked_schema(packed: bytes) -> Any:
    return fastavro.parse_schema(json.loads(zlib.decompress(packed)))
