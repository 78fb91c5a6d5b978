"""The classes of a label that has many. A scaling lists them, and a head has their names."""

import re
from collections.abc import Mapping

import numpy as np

from streamgrad.events.cells import Cells
from streamgrad.events.reasons import MAX_CLASSES, OK
from streamgrad.features.naming import spelled
from streamgrad.features.rows import Rows
from streamgrad.features.scaling import CENTRE, SPREAD
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

_LEAST_FIRST_SHARE = 0.001  # or a class that comes late would take long to be believed


def class_rows(scaling: Array, spec: Spec) -> Array:
    """Those in use."""
    rows = scaling[len(spec.numbers) : -1]
    return rows[: np.count_nonzero(rows[:, SPREAD])]


def class_names(scaling: Array, spec: Spec, names: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(names[str(int(key))] for key in class_rows(scaling, spec)[:, CENTRE])


def with_classes(scaling: Array, spec: Spec, listed: Array, seen: Array) -> Array:
    """With the classes of these hashes, the commonest first, at their shares in `seen`."""
    keys, counts = np.unique(listed, return_counts=True)
    keys = keys[np.argsort(-counts, kind="stable")[:MAX_CLASSES]]
    shares = (np.array([(seen == key).sum() for key in keys]) + 1) / (len(seen) + len(keys))
    scaling = scaling.copy()
    scaling[len(spec.numbers) :][: len(keys)] = np.column_stack([keys, shares])
    return scaling


def with_new_class(scaling: Array, spec: Spec, key: float, age: float) -> Array:
    scaling, place = scaling.copy(), len(spec.numbers) + len(class_rows(scaling, spec))
    scaling[place] = key, max(1 / (age + 1), _LEAST_FIRST_SHARE)
    return scaling


def names_in(spec: Spec, cells: Cells, first: int, rows: Rows) -> dict[str, str]:
    """Of these rows' classes, by their hashes. The rows are of the events from `first` on."""
    usable, field, names = (
        np.flatnonzero(rows.status == OK),
        spec.fields.index(spec.label.field),
        {},
    )
    for key, at in zip(*np.unique(rows.numbers[usable, -1], return_index=True), strict=True):
        own = cells.cells[cells.bounds[first + usable[at]] : cells.bounds[first + usable[at] + 1]]
        name = spelled(cells.data, own[own["field"] == field][-1], most_characters=1000)
        names[str(int(key))] = re.sub(r"^(-?\d+)\.0+$", r"\1", name)
    return names
