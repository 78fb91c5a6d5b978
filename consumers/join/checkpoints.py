"""Where a join has got to, as its group's offsets and the notes kept with them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from streamgrad.consumers.join.early import Rates
from streamgrad.consumers.join.joins import StageState
from streamgrad.consumers.join.window import Checkpoint
from streamgrad.errors import BrokerError

log = logging.getLogger(__name__)

_FORMAT_VERSION = 1


class _Note(msgspec.Struct):
    """The offset and the first fields are of the last stage, which is furthest behind."""

    version: int
    outcomes_id: str
    first_outcome: int
    forgotten_ms: int | None
    stages: list[StageState] = []


class Stored(NamedTuple):
    """The offsets that Kafka holds of a partition's two topics, with both ends."""

    decisions: tuple[int, int]
    outcomes: tuple[int, int]
    outcomes_id: str


def as_offset(states: Sequence[StageState], outcomes_id: str) -> tuple[int, str]:
    last = states[-1].checkpoint
    note = _Note(_FORMAT_VERSION, outcomes_id, last.first_outcome, last.forgotten_ms, list(states))
    return last.next_decision, msgspec.json.encode(note).decode()


def from_offset(
    place: str, offset: int, text: str | None, stored: Stored
) -> tuple[list[StageState], int]:
    """Also gives how many offsets retention has deleted unjoined. A new group's is negative."""
    (first, end), (first_outcome, end_outcome), outcomes_id = stored
    if offset > end:
        raise BrokerError(
            f"{place} ends before offset {offset}, which the join has reached; "
            "reset its group's offsets"
        )
    note = _Note(_FORMAT_VERSION, outcomes_id, 0, 0)
    with suppress(msgspec.DecodeError):  # an operator may have set the offset
        note = msgspec.json.decode(text or "", type=_Note)
    if note.version != _FORMAT_VERSION:
        raise BrokerError("a newer streamgrad wrote the join's offsets; upgrade this one")
    states = note.stages or [
        StageState(Checkpoint(offset, note.first_outcome, note.forgotten_ms), Rates())
    ]
    lost = max(first - states[0].checkpoint.next_decision, 0) if offset >= 0 else 0
    if lost:
        log.warning("Retention deleted %s before offset %d unjoined", place, first)
    kept = []
    for (next_decision, outcome, forgotten_ms, earliest), rates in states:
        # Where outcomes are gone, their decisions must not turn into negatives.
        if note.outcomes_id != outcomes_id or not first_outcome <= outcome <= end_outcome:
            outcome, forgotten_ms = first_outcome, None
        next_decision = min(max(next_decision, first), end)
        earliest = next_decision if earliest is None else min(max(earliest, first), next_decision)
        kept.append(StageState(Checkpoint(next_decision, outcome, forgotten_ms, earliest), rates))
    return kept, lost
