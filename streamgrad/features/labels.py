"""Reads an event's label and its exposure."""

import math
from typing import Any

from streamgrad.events import reasons
from streamgrad.events.cells import MISSING, TEXT
from streamgrad.events.reasons import OK
from streamgrad.events.values.categories import (
    read_rare_category,
)
from streamgrad.events.values.quantities import (
    as_number,
    read_rare_quantity,
    read_truth,
)
from streamgrad.features.layout import (
    Tables,
)
from streamgrad.features.rows import (
    OFFSET,
    Rows,
)
from streamgrad.features.scaling import CENTRE, SPREAD
from streamgrad.jit import (
    Array,
    inlined,
    shift_right,
)


@inlined
def _is_among(category: int, categories: Array) -> bool:
    found = False
    for other in categories:
        found |= other == category
    return found


@inlined
def _read_class(
    tables: Tables, scaling: Array, data: Array, cell: Any, rows: Rows, row: int
) -> int:
    """A new class gets the first number that is free."""
    present, category = read_rare_category(tables.readings, data, cell)
    if not present:
        return OK
    rows.numbers[row, -1], known, number = (
        shift_right(category, 12),
        scaling[len(tables.numbers) : -1],
        0,
    )
    while (
        number < len(known)
        and known[number, SPREAD]
        and known[number, CENTRE] != rows.numbers[row, -1]
    ):
        number += 1
    rows.labels[row] = number
    return OK if number < len(known) else reasons.TOO_MANY_CLASSES


@inlined
def read_exposure(kind: int, number: float, labelled: bool, rows: Rows, row: int) -> int:
    rows.numbers[row, OFFSET] = math.log(max(number, 1e-300))
    is_sound = kind != TEXT and (number > 0 or (number == 0 and not labelled))
    return OK if is_sound else reasons.BAD_EXPOSURE


@inlined
def read_label(tables: Tables, scaling: Array, data: Array, cell: Any, rows: Rows, row: int) -> int:
    if tables.has_classes:
        return _read_class(tables, scaling, data, cell, rows, row)
    if not tables.is_binary:
        kind, value = read_rare_quantity(tables.readings, data, cell)
        if kind != TEXT and kind != MISSING:
            rows.labels[row] = rows.numbers[row, -1] = as_number(kind, value)
        if tables.is_count and rows.labels[row] < 0:
            return reasons.NOT_A_COUNT
        return reasons.NOT_A_NUMBER if kind == TEXT else OK
    if not len(tables.positives):
        rows.labels[row] = truth = read_truth(tables.readings, data, cell)
        return reasons.BAD_LABEL if truth < 0 else OK
    present, category = read_rare_category(tables.readings, data, cell)
    if not present:
        return OK
    if _is_among(category, tables.positives):
        truth = 1.0
    elif len(tables.negatives):
        truth = 0.0 if _is_among(category, tables.negatives) else -1.0
    else:  # the negative value is the commonest other one in the warm-up
        rows.numbers[row, -1] = shift_right(category, 12)
        is_negative = scaling[-1, SPREAD] == 0 or scaling[-1, CENTRE] == rows.numbers[row, -1]
        truth = 0.0 if is_negative else -1.0
    rows.labels[row] = truth
    return OK if truth >= 0 else reasons.BAD_LABEL
