"""All that is computed for an event, in order: fields for the windows, windows, other fields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamgrad.config.expressions import MAX_DEPTH
from streamgrad.config.join import SEEN_FIELD
from streamgrad.events.cells import MISSING, Cells, put_cell
from streamgrad.events.paths import NO_FIELD
from streamgrad.events.reasons import OK, SKIPPED
from streamgrad.events.values.readings import Readings
from streamgrad.features.computed.counting import Journal, Windows, run_windows
from streamgrad.features.computed.lanes import LANE, WINDOW, Lanes, lanes_of
from streamgrad.features.computed.machine import NO_CELL, OPERAND, Event, run_steps
from streamgrad.features.computed.steps import STEP, Steps
from streamgrad.features.computed.table import ROW, SAVED_ROW
from streamgrad.features.layout import label_hashes
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, inlined, kernel, subroutine, unsigned

NO_JOURNAL = Journal(np.zeros(0, SAVED_ROW), np.zeros(1, np.int64))
NO_TABLE = np.zeros(0, ROW)


class Program(NamedTuple):
    """Not for several threads at once."""

    steps: Array
    before_windows: int  # of the steps
    zones: Array
    stack: Array
    firsts: Array
    windows: Windows
    outputs: int


def label_program(spec: Spec) -> Program:
    """Of the derived fields that say which events are examples, and what their labels are."""
    return _program(spec, spec.computed.behind(spec.label.fields))


def feature_program(spec: Spec, labelled: bool) -> Program:
    """With labels, it follows the `label_program`."""
    done = spec.computed.behind(spec.label.fields) if labelled else ()
    needed = spec.computed.behind(spec.features.fields, counting=labelled)
    return _program(spec, [name for name in needed if name not in done])


def _program(spec: Spec, names: Sequence[str]) -> Program:
    steps, derived = Steps(spec), [name for name in names if name in spec.derived]
    windows = [name for name in names if name in spec.windows]
    early = spec.computed.behind(windows)
    steps.compute([name for name in derived if name in early])
    before_windows = len(steps.rows)
    steps.compute([name for name in derived if name not in early])
    return Program(
        steps=np.array(steps.rows, STEP),
        before_windows=before_windows,
        zones=np.array(steps.zones, np.int64).reshape(-1, 2),
        stack=np.zeros(MAX_DEPTH + 1, OPERAND),
        firsts=np.zeros(len(spec.fields), np.int64),
        windows=_windows(spec, lanes_of(spec) if windows else _NO_LANES),
        outputs=len(derived) + len(windows),
    )


_NO_LANES = Lanes(np.zeros(0, LANE), np.zeros(0, WINDOW))


def _windows(spec: Spec, lanes: Lanes) -> Windows:
    def number(name: str | None) -> int:
        return spec.fields.index(name) if name in spec.fields else NO_FIELD

    label, (delay, is_time, _) = spec.label, spec.window_delay
    epoch_size = delay and max(delay / 2000 if is_time else np.ceil(delay / 2), 1)
    return Windows(
        *lanes,
        positives=label_hashes(spec.readings(), number(label.field), label.positive),
        copies=np.zeros(len(lanes.lanes), ROW),
        values=np.zeros(len(lanes.windows)),
        time_field=number(spec.window_time),
        seen_field=number(SEEN_FIELD),
        label_field=number(label.field if spec.is_binary else None),
        weight_field=number(label.weight),
        negative_weight=1 / label.negatives_kept,
        epoch_size=float(epoch_size),
        epochs_are_times=is_time,
    )


@subroutine
def compute_event(
    program: Program,
    table: Array,
    journal: Journal,
    counts: bool,
    event: Event,
    first: int,
    count: int,
) -> tuple[int, int]:
    """Append to the cells from `first` up to `count`. Give the status, and the new count.

    A faulty event is left with one cell, of the field to blame.
    """
    for field in range(len(event.firsts)):
        event.firsts[field] = NO_CELL
    for at in range(count - 1, first - 1, -1):
        if not event.cells[unsigned(at)]["key"]:
            event.firsts[unsigned(event.cells[unsigned(at)]["field"])] = at
    steps, windows, middle = program.steps, program.windows, program.before_windows
    status, count = run_steps(steps[:middle], program.zones, program.stack, event, count)
    if status == OK and len(windows.lanes):
        status, count = run_windows(windows, table, journal, counts, event, count)
        if status == OK and counts and event.firsts[windows.seen_field] != NO_CELL:
            return SKIPPED, first
    if status == OK:
        status, count = run_steps(steps[middle:], program.zones, program.stack, event, count)
    if status == OK:
        return status, count
    put_cell(event.cells, first, count, 0, MISSING, 0, 0)
    return status, first + 1


@inlined
def _copy_cells(source: Cells, event: int, target: Array, count: int) -> int:
    for at in range(source.bounds[event], source.bounds[event + 1]):
        target[unsigned(count)] = source.cells[unsigned(at)]
        count += 1
    return count


@kernel
def compute_events(
    program: Program,
    readings: Readings,
    table: Array,
    journal: Journal,
    counts: bool,
    source: Cells,
    start: int,
    stop: int,
    output: Cells,
) -> None:
    in_hand = Event(readings, source.data, output.cells, program.firsts)
    for event in range(start, stop):
        first = output.bounds[event]
        count = _copy_cells(source, event, output.cells, first)
        if source.status[event] == OK:
            output.status[event], count = compute_event(
                program, table, journal, counts, in_hand, first, count
            )
        output.bounds[event + 1] = count
