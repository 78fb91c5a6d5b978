"""The centre and spread of each number and of the label: part of the model, the same everywhere.

A scaling has a row for each number and a last one for the label. A spread of 0 means that the
number has not varied yet: it gives no feature until it has.

Between them, a label of many classes has a row for each: its hash, and its share at first.
"""

import math

import numpy as np

from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

CENTRE, SPREAD = 0, 1
LATE_VALUES = 100  # that differ from the constant, before a number is scaled late
_FEWEST_VALUES = 4
_LARGEST = 1e150  # whose square is still finite


def read_scaling(stored: bytes | None, spec: Spec) -> Array:
    if stored is not None:
        return np.frombuffer(stored).reshape(-1, 2).copy()
    scaling = np.zeros((len(spec.numbers) + spec.has_classes * MAX_CLASSES + 1, 2))
    if not spec.scaling:
        scaling[: len(spec.numbers), SPREAD], scaling[-1, SPREAD] = 1, not spec.is_binary
    return scaling


def merge_scaling(scaling: Array, proposed: Array) -> Array:
    """What is scaled stays as it is."""
    return np.where(scaling[:, SPREAD:] > 0, scaling, proposed)


def shared_numbers(old: Spec, new: Spec) -> list[tuple[int, int]]:
    """The new row and the old row of each number that both have."""
    old_rows = {name: row for row, name in enumerate(old.numbers)}
    return [(row, old_rows[name]) for row, name in enumerate(new.numbers) if name in old_rows]


def carried_scaling(old: Spec, old_scaling: Array, new: Spec) -> Array:
    scaling = read_scaling(None, new)
    if not new.is_binary or new.label == old.label:
        scaling[len(new.numbers) :] = old_scaling[len(old.numbers) :]
    for row, old_row in shared_numbers(old, new):
        scaling[row] = old_scaling[old_row]
    return scaling


def fit_scaling(numbers: Array, spec: Spec) -> Array:
    """Fit to rows of `Rows.numbers`. Classes are left out."""
    *columns, offsets, labels = (
        column[~np.isnan(column)] for column in np.clip(numbers.T, -_LARGEST, _LARGEST)
    )
    scaling = np.zeros_like(read_scaling(None, spec))
    scaling[: len(columns)] = np.reshape(list(map(_fit_number, columns)), (-1, 2))
    if spec.label_kind == "count":
        scaling[-1] = _fit_count(labels, np.exp(offsets))
    elif not spec.has_classes:
        scaling[-1] = _commonest(labels) if spec.is_binary else _fit_label(labels)
    return scaling


def fit_column(values: Array) -> tuple[float, float]:
    return _fit_number(np.clip(values[~np.isnan(values)], -_LARGEST, _LARGEST))


def _lower_median(values: Array) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])


def _fit_number(values: Array) -> tuple[float, float]:
    """Mean and deviation with the tails pulled in, so that no single value sets them."""
    if not len(values):
        return 0.0, 0.0
    values = np.sort(values)
    median = float(values[len(values) // 2])
    distances = np.abs(values[values != median] - median)
    if len(values) < _FEWEST_VALUES or len(distances) < 3:
        return median, 0.0
    tail = max(1, len(values) // 100)
    pulled_in = np.clip(values, values[tail], values[-1 - tail])
    # A number that seldom leaves its median would otherwise have no spread.
    least = 0.5 * _lower_median(distances) * math.sqrt(len(distances) / len(values))
    return float(pulled_in.mean()), max(float(pulled_in.std()), least)


def _fit_label(values: Array) -> tuple[float, float]:
    """Unlike a number, a label needs a scale however little it has varied."""
    centre, spread = _fit_number(values)
    if spread == 0 and len(values):
        centre = _lower_median(values)
        distances = np.abs(values[values != centre] - centre)
        spread = _lower_median(distances) if len(distances) > 1 else max(abs(centre), 1.0)
    return centre, spread


def _fit_count(counts: Array, exposures: Array) -> tuple[float, float]:
    """The rate, and about the size of an error."""
    if not len(counts):
        return 0.0, 0.0
    mean, spread = _fit_number(counts)
    total = mean * len(counts) if mean > 1 else np.minimum(counts, 100).sum()
    return float((total + 0.5) / exposures.sum()), max(mean, spread, 1.0)


def _commonest(hashes: Array) -> tuple[float, float]:
    """The negative label, where only the positive one is named."""
    distinct, counts = np.unique(hashes, return_counts=True)
    return (float(distinct[counts.argmax()]), 1.0) if len(hashes) else (0.0, 0.0)


class LateScaling:
    """Watches the numbers that the warm-up could not scale."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._watched = len(spec.numbers) + (
            spec.label.positive != () and spec.label.negative == ()
        )
        self._values: dict[int, Array] = {}

    def is_watching(self, scaling: Array) -> bool:
        return not scaling[: self._watched, SPREAD].all()

    def observe(self, numbers: Array, scaling: Array) -> None:
        """`numbers` are those of usable events."""
        for column in np.flatnonzero(scaling[: self._watched, SPREAD] == 0).tolist():
            values = numbers[:, column if column < len(self._spec.numbers) else -1]
            values = values[~np.isnan(values) & (values != scaling[column, CENTRE])]
            if len(values):
                held = self._values.get(column, values[:0])
                self._values[column] = np.concatenate([held, values])[: 10 * LATE_VALUES]

    @property
    def is_ready(self) -> bool:
        return any(len(values) >= LATE_VALUES for values in self._values.values())

    def scaled(self, scaling: Array, fewest: int = LATE_VALUES) -> Array:
        """The scaling, also of the numbers that have now shown so many other values."""
        proposed = scaling.copy()
        for column in [c for c, values in self._values.items() if len(values) >= fewest]:
            values = np.clip(self._values.pop(column), -_LARGEST, _LARGEST)
            if column == len(self._spec.numbers):
                proposed[column] = _commonest(values)
                continue
            centre, spread = _fit_number(values)
            # A number that only ever takes one other value is a flag.
            proposed[column] = centre, spread or abs(centre - scaling[column, CENTRE]) or 1.0
        return proposed
