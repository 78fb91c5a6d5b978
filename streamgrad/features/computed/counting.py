"""Reads one event's windows from the table, and then counts the event in them."""

import math
from typing import Any, NamedTuple

from streamgrad.events.paths import NO_FIELD
from streamgrad.events.reasons import OK
from streamgrad.events.text import mix
from streamgrad.features.computed.lanes import MEAN, SINCE_LAST
from streamgrad.features.computed.machine import NO_CELL, Event, category, load, store
from streamgrad.features.computed.table import (
    CLOCK,
    CROWDED_OUT,
    EVENTS,
    LANE_BITS,
    advance,
    believed_time,
    copy_tally,
    epochs_between,
    find_row,
    home_of,
    is_misdated,
    pending_place,
    start_tally,
    still_matters,
    tick,
)
from streamgrad.jit import Array, inlined, prefetch, signed, subroutine

_FADED = 0.01  # of an event: less than this has no mean
_LARGEST = 1e100


class Windows(NamedTuple):
    lanes: Array
    windows: Array
    positives: Array  # the label's values, if they are named
    copies: Array  # of the event's row in each lane
    values: Array  # of the windows, for the last event
    time_field: int
    seen_field: int
    label_field: int  # if it has two classes
    weight_field: int
    negative_weight: float
    epoch_size: float  # or 0, if outcomes count at once
    epochs_are_times: bool


class Journal(NamedTuple):
    """The rows as they were before each change, if it has room."""

    rows: Array
    length: Array


@inlined
def _key_of(lane: Any, number: int, event: Event) -> int:
    key = number + 1
    for at in range(lane["key_count"]):
        present, name = category(event, lane["keys"][at])
        if not present:
            return 0
        key = mix(key + mix(name))
    return (key | (LANE_BITS + 1)) & ~LANE_BITS | number


@inlined
def _read(window: Any, row: Any, time: float, idle: float, is_hidden: bool) -> float:
    """`idle` is the time since the row's last event, or NaN if it has had none."""
    if is_hidden or row["time"] - time > window["reach"]:
        return math.nan
    if window["kind"] == SINCE_LAST:
        return max(idle, 0.0) if idle == idle else idle
    total = row["sums"][window["at"]]
    if window["kind"] != MEAN:
        return total  # type: ignore[no-any-return]
    count = row["sums"][window["at"] + 1]
    return total / count if count > _FADED else math.nan


@inlined
def _outcome(windows: Windows, event: Event, field: int) -> tuple[float, float]:
    """Its value, or NaN, and its weight."""
    value, weight = load(event, field, False)[1], 1.0
    if field == windows.label_field:
        present, name = category(event, field)
        value = 1.0 if value == 1 else 0.0 if value == 0 or value == -1 else math.nan
        if len(windows.positives) and present:
            value = 0.0
            for positive in windows.positives:
                value += name == positive
        weight = windows.negative_weight if value == 0 else 1.0
    given = load(event, windows.weight_field, False)[1] if windows.weight_field >= 0 else 1.0
    return value, weight * (given if 0 <= given < _LARGEST else 1.0)


@inlined
def _count_in(windows: Windows, lane: Any, row: Any, event: Event, time: float, epoch: int) -> None:
    sums, late = row["sums"], row["time"] - time
    if lane["has_outcomes"]:
        value, weight = _outcome(windows, event, signed(lane["fields"][0]))
        if abs(value) < _LARGEST:
            at = pending_place(row, epoch) if windows.epoch_size else 0
            weight *= math.exp(-late * lane["rates"][0]) if late else 1.0
            sums[at], sums[at + 1] = sums[at] + weight * value, sums[at + 1] + weight
        return
    for at in range(lane["sum_count"]):
        field = signed(lane["fields"][at])
        value = 1.0 if field == NO_FIELD else load(event, field, False)[1]
        if abs(value) < _LARGEST:
            share = math.exp(-late * lane["rates"][at]) if late else 1.0
            sums[at] += share * (value if lane["adds_values"][at] else 1.0)


@inlined
def _write_back(windows: Windows, table: Array, journal: Journal, copy: Any) -> None:
    index = find_row(table, copy["key"])
    row = table[index]
    if len(journal.rows):
        saved = journal.rows[journal.length[0]]
        copy_tally(row, saved)
        saved["mark"], saved["index"] = row["mark"], index
        journal.length[0] += 1
    if row["key"] != copy["key"]:
        table[CLOCK]["sums"][CROWDED_OUT] += still_matters(row, windows.lanes, copy["time"])
    copy_tally(copy, row)
    row["mark"] = 1


@inlined
def _check_values(windows: Windows, event: Event) -> tuple[int, int]:
    for lane in windows.lanes:
        for at in range(0 if lane["has_outcomes"] else lane["sum_count"]):
            field = signed(lane["fields"][at])
            fault = load(event, field, False)[0] if lane["adds_values"][at] else OK
            if fault != OK:
                return fault, field
    return OK, 0


@subroutine
def run_windows(
    windows: Windows, table: Array, journal: Journal, counts: bool, event: Event, count: int
) -> tuple[int, int]:
    """Give OK and the new count of cells; or a reason, and the field to blame.

    An event that a server has logged keeps the values that it was scored by. It was counted then,
    so now only its outcome is.
    """
    for number in range(len(windows.lanes)):
        windows.copies[number]["key"] = key = _key_of(windows.lanes[number], number, event)
        prefetch(table, home_of(table, key))
    fault, given, _ = load(event, windows.time_field, True)
    if fault != OK:
        return fault, windows.time_field
    fault, culprit = _check_values(windows, event) if counts else (signed(OK), signed(0))
    if fault != OK:
        return fault, culprit
    clock, was_seen, epoch = table[CLOCK], False, 0
    time = believed_time(clock, given)
    if windows.epoch_size:
        passed = time if windows.epochs_are_times else clock["sums"][EVENTS]
        epoch = signed(passed // windows.epoch_size)
    for window in windows.windows:
        was_seen |= event.firsts[window["logged_field"]] != NO_CELL
    is_sighting = event.firsts[windows.seen_field] != NO_CELL
    for number in range(len(windows.lanes)):
        lane, copy, idle = windows.lanes[number], windows.copies[number], math.nan
        key = copy["key"]
        row = table[find_row(table, key)]
        if key and row["key"] == key and not is_misdated(row, clock, time):
            copy_tally(row, copy)
            idle = time - row["time"]
            advance(copy, lane, time, epoch)
        else:
            start_tally(copy, key, time, epoch)
        is_hidden = key == 0 or (lane["has_outcomes"] and epochs_between(epoch, copy["epoch"]) > 0)
        for window in windows.windows[lane["first_window"] : lane["stop_window"]]:
            value = _read(window, copy, time, idle, is_hidden)
            if event.firsts[window["logged_field"]] != NO_CELL:
                value = load(event, signed(window["logged_field"]), False)[1]
            windows.values[window["number"]] = value
            count = store(event, count, signed(window["field"]), value, False)
        if counts and key and not (is_sighting if lane["has_outcomes"] else was_seen):
            _count_in(windows, lane, copy, event, time, epoch)
            _write_back(windows, table, journal, copy)
    if counts and not was_seen:
        tick(clock, given)
        clock["mark"] = 1
    return OK, count
