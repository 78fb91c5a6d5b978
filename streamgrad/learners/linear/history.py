"""The weights as they were a delay ago, which is what a server would answer with.

Each step's new values wait in a log, and become their slots' old values once the delay has passed.
"""

import logging
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.learners.linear.weights import OLD_TRACE, OLD_WEIGHT, SLOT_FLOATS, TRACE, WEIGHT

log = logging.getLogger(__name__)

MAX_WAITING = 1 << 24  # values; 200 MB

ENTRY = np.dtype([("index", "u4"), ("weight", "f4"), ("trace", "f4")])
# A step: when it was, where its entries start, and the model's age and calibration after it.
MARK = np.dtype([("clock", "f8"), ("start", "i8"), ("age", "f8"), ("fit", "f8", (2,))])
_FIRST_ENTRY, _ENTRIES, _FIRST_MARK, _MARKS = range(4)
_LOOK_AHEAD = 48


class History(NamedTuple):
    entries: Array
    marks: Array
    cursors: Array
    then: Array  # the last mark that has passed

    @classmethod
    def empty(cls) -> Self:
        return cls(
            np.zeros(_LOOK_AHEAD, ENTRY),
            np.zeros(0, MARK),
            np.zeros(4, np.int64),
            np.zeros(1, MARK),
        )

    def with_room(self, slots: Array, entries: int, marks: int) -> "History":
        cursors = self.cursors
        if cursors[_ENTRIES] + entries + _LOOK_AHEAD <= len(self.entries) and cursors[
            _MARKS
        ] + marks <= len(self.marks):
            return self
        if cursors[_ENTRIES] - cursors[_FIRST_ENTRY] > MAX_WAITING:
            starts = self.marks["start"][: cursors[_MARKS]]
            warn_of_long_delay()
            pass_marks(self, slots, int(np.searchsorted(starts, cursors[_ENTRIES] - MAX_WAITING)))
        first_entry, stop_entry, first_mark, stop_mark = cursors.tolist()
        self.marks["start"][first_mark:stop_mark] -= first_entry
        cursors[:] = 0, stop_entry - first_entry, 0, stop_mark - first_mark
        return self._replace(
            entries=_moved_up(self.entries, first_entry, stop_entry, entries + _LOOK_AHEAD),
            marks=_moved_up(self.marks, first_mark, stop_mark, marks),
        )

    def pass_all(self, slots: Array) -> None:
        pass_marks(self, slots, int(self.cursors[_MARKS]))


def _moved_up(array: Array, first: int, stop: int, more: int) -> Array:
    size = 3 * (stop - first + more) // 2 + 2 * min(more, 1 << 17)
    moved = (
        array
        if size // 2 < len(array) < 8 * size and stop - first + more <= len(array) * 0.8
        else np.zeros(size, array.dtype)
    )
    moved[: stop - first].view(np.uint8)[:] = array[first:stop].view(np.uint8)
    return moved


@cache
def warn_of_long_delay() -> None:
    log.warning("label.delay spans over 200 MB of changes; the served cost is of a shorter one")


@inlined
def open_step(history: History, clock: float) -> None:
    mark = history.marks[history.cursors[_MARKS]]
    mark["clock"], mark["start"] = clock, history.cursors[_ENTRIES]
    history.cursors[_MARKS] += 1


@inlined
def close_step(history: History, age: float, fit: Array) -> None:
    mark = history.marks[history.cursors[_MARKS] - 1]
    mark["age"], mark["fit"][0], mark["fit"][1] = age, fit[0], fit[1]


@inlined
def note_slots(history: History, slots: Array, indices: Array) -> None:
    """Add these slots' present values to the latest step."""
    entries = history.entries[history.cursors[_ENTRIES] :]
    for at in range(len(indices)):
        entry, slot = entries[at], indices[at] * SLOT_FLOATS
        entry["index"], entry["weight"], entry["trace"] = (
            indices[at],
            slots[slot + WEIGHT],
            slots[slot + TRACE],
        )
    history.cursors[_ENTRIES] += len(indices)


@inlined
def _pass_to(history: History, slots: Array, stop_mark: int) -> None:
    cursors, entries = history.cursors, history.entries
    if stop_mark <= cursors[_FIRST_MARK]:
        return
    stop = cursors[_ENTRIES] if stop_mark == cursors[_MARKS] else history.marks[stop_mark]["start"]
    for at in range(unsigned(cursors[_FIRST_ENTRY]), unsigned(stop)):
        prefetch(slots, entries[at + unsigned(_LOOK_AHEAD)]["index"] * SLOT_FLOATS)
        entry = entries[at]
        slot = entry["index"] * SLOT_FLOATS
        slots[slot + OLD_WEIGHT], slots[slot + OLD_TRACE] = entry["weight"], entry["trace"]
    history.then[0] = history.marks[stop_mark - 1]
    cursors[_FIRST_ENTRY], cursors[_FIRST_MARK] = stop, stop_mark


@inlined
def pass_time(history: History, slots: Array, clock: float, delay: float) -> None:
    """A step from far in the future passes too, or one wild time would hold up all after it."""
    stop = history.cursors[_FIRST_MARK]
    while stop < history.cursors[_MARKS] and abs(clock - history.marks[stop]["clock"]) > delay:
        stop += 1
    _pass_to(history, slots, stop)


@kernel
def pass_marks(history: History, slots: Array, stop_mark: int) -> None:
    _pass_to(history, slots, stop_mark)
