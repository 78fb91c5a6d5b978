"""Skips an example whose id occurred a bounded number of offsets before it, in its partition."""

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.reasons import OK, SKIPPED
from streamgrad.events.stream import Positions
from streamgrad.events.values.categories import read_rare_category
from streamgrad.events.values.readings import Readings
from streamgrad.features.spec import Spec
from streamgrad.jit import Array, inlined, kernel

_ID, _NEXT_OFFSET = range(2)  # the offset plus one, so that a table of zeros is empty


class Duplicates:
    """Offsets are cut into stretches of one window, which take turns in two hash tables.

    An entry from an older stretch counts as free, so nothing is ever cleared or moved.
    """

    def __init__(self, spec: Spec, partitions: int) -> None:
        self.lookback = spec.label.id_window
        self._field = spec.fields.index(spec.label.id)
        self._readings = spec.readings()
        slots = 1 << (3 * self.lookback // 2).bit_length()
        self._tables = np.zeros((partitions, 2, slots, 2), np.int64)

    def apply(self, cells: Cells, positions: Positions) -> Cells:
        marked, (owners, offsets, is_republished) = (
            cells._replace(status=cells.status.copy()),
            positions,
        )
        _skip(self._readings, self._tables, self.lookback, self._field, marked, owners, offsets)
        # A reject that was published again repeats an event that was never learned.
        skipped = np.flatnonzero(marked.status != cells.status).tolist()
        marked.status[list(filter(is_republished, skipped))] = OK
        return marked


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
        if not present or cells.status[event] != OK:
            continue
        stretch = offset // window
        for turn in range(max(stretch - 1, 0), stretch + 1):
            table = tables[owners[event], turn & 1]
            entry = table[_slot(table, name, turn * window)]
            if entry[_ID] == name and entry[_NEXT_OFFSET] > max(offset - window, 0):
                cells.status[event] = SKIPPED
            if turn == stretch:
                entry[_ID], entry[_NEXT_OFFSET] = name, offset + 1
