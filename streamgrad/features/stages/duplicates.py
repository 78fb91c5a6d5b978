"""Skips an example whose id occurred a bounded number of offsets before it, in its partition."""

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.reasons import OK, SKIPPED
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.readings import Readings
from streamgrad.features.spec import Spec
from streamgrad.features.stages.examples import Examples
from streamgrad.jit import Array, inlined, kernel

_ID, _NEXT_OFFSET = range(2)  # the offset plus one, so that a table of zeros is empty


class Duplicates:
    """Offsets are cut into stretches of one window, which take turns in two hash tables.

    An entry from an older stretch counts as free, so nothing is ever cleared or moved.
    """

    def __init__(self, spec: Spec, partitions: int = 1) -> None:
        self._window = spec.label.id_window
        self._field = spec.fields.index(spec.label.id)
        self._readings = spec.readings()
        self._examples = Examples(spec.label, spec.fields, self._readings, warns=False)
        slots = 1 << (3 * self._window // 2).bit_length()
        self._tables = np.zeros((partitions, 2, slots, 2), np.int64)
        self._events = 0

    def skip(self, cells: Cells, owners: Array, offsets: Array) -> Cells:
        """Each partition's offsets must rise from call to call."""
        marked = cells._replace(status=cells.status.copy())
        eligible = self._examples.select(cells).status
        _skip(
            self._readings,
            self._tables,
            self._window,
            self._field,
            eligible,
            marked,
            owners,
            offsets,
        )
        return marked

    def skip_next(self, cells: Cells) -> Cells:
        """For rows that simply follow one another."""
        count = len(cells.status)
        self._events += count
        offsets = np.arange(self._events - count, self._events)
        return self.skip(cells, np.zeros(count, np.int32), offsets)


@inlined
def _slot(table: Array, name: int, stretch_start: int) -> int:
    slot = name & (len(table) - 1)
    while table[slot, _NEXT_OFFSET] > stretch_start and table[slot, _ID] != name:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _skip(
    readings: Readings,
    tables: Array,
    window: int,
    field: int,
    eligible: Array,
    cells: Cells,
    owners: Array,
    offsets: Array,
) -> None:
    for event in range(len(offsets)):
        present, name, offset = False, 0, offsets[event]
        for at in range(cells.bounds[event], cells.bounds[event + 1]):
            cell = cells.cells[at]
            if cell["field"] == field and not present:
                present, name = read_rare_category(readings, cells.data, cell)
        if not present or eligible[event] != OK:
            continue
        stretch = offset // window
        for turn in range(max(stretch - 1, 0), stretch + 1):
            table = tables[owners[event], turn & 1]
            entry = table[_slot(table, name, turn * window)]
            if entry[_ID] == name and entry[_NEXT_OFFSET] > max(offset - window, 0):
                cells.status[event] = SKIPPED
            if turn == stretch:
                entry[_ID], entry[_NEXT_OFFSET] = name, offset + 1
