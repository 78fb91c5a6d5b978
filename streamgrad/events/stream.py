"""Streams of decoded events: what training and scoring read, wherever the events come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.request import FieldRequest
from streamgrad.jit import Array

OnProgress = Callable[[int, float | None], None]  # more events, and the share of all that is done


class Positions(NamedTuple):
    """Where events lie among partitions. Each partition's offsets rise."""

    owners: Array  # the number of each event's partition
    offsets: Array
    is_republished: Callable[[int], bool] = lambda event: False


class EventSlice(NamedTuple):
    cells: Cells
    origin: str  # such as a file's name
    rows: Sequence[int] | Array  # each event's number there, from 0
    payloads: Payloads = ()  # where the events came encoded
    positions: Positions | None = None  # where they came from partitions
    times: Array | None = None  # likewise; in milliseconds

    def place(self, event: int) -> str:
        return place_of(self.origin, self.rows[event])

    def part(self, start: int, stop: int) -> "EventSlice":
        """Without the positions, which only stages read."""
        data, cells, bounds, status = self.cells
        chosen = Cells(data, cells, bounds[start : stop + 1], status[start:stop])
        times = None if self.times is None else self.times[start:stop]
        return EventSlice(
            chosen, self.origin, self.rows[start:stop], self.payloads[start:stop], None, times
        )


class EventStream(ABC):
    name: str
    partitions = 1
    is_repeatable = True  # which a pipe is not
    is_in_time_order = False  # for sure
    on_progress: OnProgress | None = None

    @abstractmethod
    def read(self, request: FieldRequest) -> Iterator[EventSlice]:
        """From the start, with the cells of these fields."""


def place_of(origin: str, row: int) -> str:
    return f"{origin}, row {row + 1:,}"


def in_slices(
    origin: str, first_row: int, parts: Iterable[Cells], payloads: Payloads = ()
) -> Iterator[EventSlice]:
    """Consecutive cells, numbered from `first_row` on."""
    start = 0
    for cells in parts:
        stop = start + len(cells.status)
        yield EventSlice(
            cells, origin, range(first_row + start, first_row + stop), payloads[start:stop]
        )
        start = stop
