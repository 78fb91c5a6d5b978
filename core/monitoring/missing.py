"""Counts the values that events lack, field by field."""

import numpy as np

from streamgrad.compiled import Array, kernel
from streamgrad.features.spec import Spec
from streamgrad.features.values import MISSING, read_category, read_quantity
from streamgrad.formats.cells import Cells
from streamgrad.formats.reasons import OK


def count_missing(spec: Spec, cells: Cells) -> tuple[int, Array]:
    """How many events were decoded, and how many of those lack each of `spec.fields`."""
    quantities = {*spec.numbers, *spec.features.time}
    is_quantity = np.array([field in quantities for field in spec.fields])
    present, last_event = np.zeros(len(is_quantity), np.int64), np.full(len(is_quantity), -1)
    _count_present(cells, is_quantity, last_event, present)
    decoded = int((cells.status == OK).sum())
    return decoded, decoded - present


@kernel
def _count_present(cells: Cells, is_quantity: Array, last_event: Array, present: Array) -> None:
    for event in range(len(cells.status)):
        if cells.status[event] != OK:
            continue
        for cell in cells.cells[cells.bounds[event] : cells.bounds[event + 1]]:
            field, kind, value, length = cell["field"], cell["kind"], cell["value"], cell["length"]
            if is_quantity[field]:
                has_value = read_quantity(cells.data, kind, value, length)[0] != MISSING
            else:
                has_value = read_category(cells.data, kind, value, length)[0]
            if has_value and last_event[field] != event:  # a list counts once
                last_event[field] = event
                present[field] += 1
