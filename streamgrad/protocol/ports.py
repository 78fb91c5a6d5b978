"""What the protocol needs from the world. Kafka provides it, and so does the fault simulation."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from streamgrad.codecs.payloads import Headers
from streamgrad.events.cells import Cells, Payloads
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.model.records import Partition, Reject

NewId = Callable[[], bytes]  # sixteen bytes that nobody else will choose


class OutOfRange(Exception):
    """The log no longer holds the offset that was to be read next."""


class Log(Protocol):
    """A topic of one partition."""

    def append(self, messages: Iterable[bytes]) -> int:
        """Write in order, wait until all is durable, and give the last offset."""

    def seek(self, offset: int) -> None: ...

    def read(self, timeout_s: float) -> list[tuple[int, bytes]]:
        """The next (offset, message) pairs, waiting only if there is none yet."""

    def bounds(self) -> tuple[int, int]:
        """The first offset, and the one after the last."""

    def trim(self, before: int) -> None: ...


class Ready(NamedTuple):
    """All of a batch's rows, made ahead of time. They hold if the model still has this scaling."""

    scaling: bytes
    rows: Rows


@dataclass(frozen=True)
class Batch:
    """Decoded events. `owners[i]` is the position of event i's partition in the assignment."""

    cells: Cells
    owners: Array
    offsets: Array
    payloads: Payloads = ()
    drained: bool = False  # whether the source had no more events for now
    # These hold once the events are done: where partitions end, and where retention now starts.
    ends: Mapping[Partition, int] = field(default_factory=dict)
    starts: Mapping[Partition, int] = field(default_factory=dict)
    headers: Headers | None = None
    messages: Sequence[Any] = ()  # where they are kept
    ready: Ready | None = None
    times: Array | None = None  # in milliseconds; each event's own, where they are needed
    logged: Array | None = None  # the prediction that a server made for each event, or NaN
    reached_ms: float | None = None  # the time of the next event, as far as that is known

    def __len__(self) -> int:
        return len(self.offsets)


class Horizon(NamedTuple):
    """No event past this time is to be read for now, but for the first `at_least`."""

    until_ms: float = math.inf
    at_least: int = 0


NO_HORIZON = Horizon()


class Topics(Protocol):
    """The source topics as a whole."""

    def ids(self) -> dict[str, str]:
        """Each topic's id, which changes when the topic is made anew."""

    def partitions(self) -> Sequence[Partition]: ...

    def start_offsets(self) -> dict[Partition, int]:
        """Where a new model starts."""

    def first_offsets(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]:
        """The oldest that retention has left."""

    def end_offsets(self, partitions: Iterable[Partition]) -> Mapping[Partition, int]: ...


class GroupMember(Protocol):
    """A member of the workers' consumer group."""

    assignment: tuple[Partition, ...]
    generation: int  # changes with the assignment, and then nothing is read until `read_from`

    def decode_for(self, spec: Spec) -> None:
        """From now on, give the cells that this model reads."""

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        """Read these partitions from these offsets, and no others."""

    def read_as_one(self, partitions: Sequence[Partition] | None) -> None:
        """Until None is given, the member that has the first of these has all, and others none."""

    def poll(self, timeout_s: float, horizon: Horizon = NO_HORIZON) -> Batch:
        """The next events, in time order."""

    def report(self, frontier: Mapping[Partition, int]) -> None:
        """Commit group offsets, for lag tools only."""


class RejectSink(Protocol):
    def deliver(self, rejects: Sequence[Reject]) -> None:
        """Write, and wait until all is durable."""
