"""Which fields have values in a run of events, and which have stopped having them."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from streamgrad.events.cells import MISSING, Cells
from streamgrad.events.reasons import OK
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.quantities import read_rare_quantity
from streamgrad.features.layout import CLOCK, NUMBER, Tables
from streamgrad.jit import Array, inlined, kernel, subroutine

SAMPLE_EVERY = 53  # offsets; a prime, so that few producers' rhythms hide a field
# By field: how many events had it, and the number of the first and the last of those, from 1.
# A last row stands for a field that every event has.
_COUNT, _FIRST, _LAST = range(3)
_NEARLY_ALWAYS = 0.95
_TELLING_EVENTS = 20


def no_presence(fields: int) -> Array:
    return np.zeros((fields + 1, 3), np.int64)


def read_presence(stored: bytes) -> Array:
    return np.frombuffer(stored, np.int64).reshape(-1, 3)


def joined_presence(earlier: bytes, later: bytes) -> bytes:
    if not earlier or not later:
        return earlier or later
    old, new = read_presence(earlier), read_presence(later)
    joined, came, before = old.copy(), new[:, _COUNT] > 0, old[-1, _COUNT]
    joined[:, _COUNT] += new[:, _COUNT]
    joined[came, _LAST] = new[came, _LAST] + before
    is_new = came & (old[:, _COUNT] == 0)
    joined[is_new, _FIRST] = new[is_new, _FIRST] + before
    return joined.tobytes()


def count_missing(presence: Array) -> tuple[int, Array]:
    """How many events there were, and how many of them lack each field."""
    return int(presence[-1, _COUNT]), presence[-1, _COUNT] - presence[:-1, _COUNT]


def vanished(fields: Sequence[str], presence: Array, learned: bytes = b"") -> list[str]:
    """What the latest events lack, though nearly all earlier or `learned` ones had them."""
    if not len(presence):
        return []
    was_usual = _was_usual(presence)
    if learned:
        was_usual |= _was_usual(read_presence(learned)) & ~_has_ended(read_presence(learned))
    return list(compress(fields, was_usual & _has_ended(presence)))


def never_seen(fields: Sequence[str], presence: Array) -> list[str]:
    if not len(presence) or presence[-1, _COUNT] < 10 * _TELLING_EVENTS:
        return []
    return list(compress(fields, presence[:, _COUNT] == 0))


def _was_usual(presence: Array) -> Array:
    counts, firsts, lasts = presence.T
    return (counts >= _TELLING_EVENTS) & (counts >= _NEARLY_ALWAYS * (lasts - firsts + 1))  # type: ignore[no-any-return]


def _has_ended(presence: Array) -> Array:
    return presence[-1, _COUNT] - presence[:, _LAST] >= _TELLING_EVENTS  # type: ignore[no-any-return]


@inlined
def _note_field(presence: Array, field: int, event: int) -> None:
    if presence[field, _LAST] != event:  # a list counts once
        presence[field, _COUNT] += 1
        presence[field, _FIRST], presence[field, _LAST] = presence[field, _FIRST] or event, event


@subroutine
def note_event(tables: Tables, data: Array, cells: Array, presence: Array) -> None:
    event = presence[len(presence) - 1, _COUNT] + 1
    _note_field(presence, len(presence) - 1, event)
    for cell in cells:
        if tables.fields[cell["field"]]["roles"] & (NUMBER | CLOCK):
            has_value = read_rare_quantity(tables.readings, data, cell)[0] != MISSING
        else:
            has_value = read_rare_category(tables.readings, data, cell)[0]
        if has_value:
            _note_field(presence, cell["field"], event)


@kernel
def note_events(tables: Tables, cells: Cells, events: Array, presence: Array) -> None:
    for event in events:
        if cells.status[event] == OK:
            own = cells.cells[cells.bounds[event] : cells.bounds[event + 1]]
            note_event(tables, cells.data, own, presence)
