"""Whether a label of whole numbers is a class, a count or a quantity."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from streamgrad.autoconfig.kinds import name_words
from streamgrad.autoconfig.labels import LabelGuess
from streamgrad.autoconfig.survey import Leaf, as_number
from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.jit import Array

_CLASS_WORDS = {"class", "category", "type", "kind", "code", "species", "digit", "topic", "status"}
_COUNT_WORDS = {
    "count",
    "counts",
    "cnt",
    "num",
    "nb",
    "n",
    "claims",
    "clicks",
    "visits",
    "orders",
    "demand",
}
_QUANTITY_WORDS = {"rating", "stars", "score", "price", "amount", "revenue", "age", "year", "value"}
_MOST_UNNAMED_CLASSES = 30
_FIELDS_EXAMINED, _ROWS_EXAMINED, _BINS = 30, 5000, 8
_IN_ORDER = 0.75  # of what the fields say of the label


def refined(guess: LabelGuess, fields: Mapping[str, Leaf]) -> LabelGuess:
    """Of a label that is a number."""
    labels, words = np.array(list(guess.labels.values())), set(name_words(guess.label.field))
    values, counts = np.unique(labels, return_counts=True)
    if guess.kind != "quantity" or (values % 1).any() or len(values) < 3 or words & _QUANTITY_WORDS:
        return guess
    span, other = (
        f"{values[0]:g} to {values[-1]:g} in the sample",
        'For a quantity, a config can say loss = "squared".',
    )
    is_count = values[0] >= 0 and bool(words & _COUNT_WORDS)
    is_class = bool(words & _CLASS_WORDS) and len(values) <= MAX_CLASSES
    if not is_count and len(values) <= min(_MOST_UNNAMED_CLASSES, len(labels) / 10):
        is_class = is_class or not (_trails_off(counts) or _is_in_order(guess.labels, fields))
    if is_class and not is_count:
        return replace(guess, kind="classes", note=f"{len(values)} classes: {span}. {other}")
    is_skewed = len(labels) >= 50 and values[-1] - labels.mean() > 1.3 * (labels.mean() - values[0])
    if not (is_count or (0 <= values[0] <= 2 and is_skewed and _ends_thinly(counts))):
        return guess
    label = structs.replace(guess.label, exposure=_exposure_among(fields))
    return replace(guess, label=label, kind="count", note=f"A count: {span}. {other}")


def _ends_thinly(counts: Array) -> bool:
    return bool(counts[-1] <= max(3, counts.sum() / 200))


def _trails_off(counts: Array) -> bool:
    """Whether the values have one peak and a thin tail, as measured things do."""
    rivals = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return _ends_thinly(counts) and bool((rivals - counts <= 3 * np.sqrt(rivals + counts)).all())


def _is_in_order(labels: Mapping[int, float], fields: Mapping[str, Leaf]) -> bool:
    """Whether the other fields just move the label up or down, as they do a rating."""
    rows = list(labels)[:: 1 + len(labels) // _ROWS_EXAMINED]
    values, classes = np.unique([labels[row] for row in rows], return_inverse=True)
    shares = np.bincount(classes) / len(rows)
    scaled = (values - shares @ values) / (values[classes].std() or 1)
    whole = ordered = freedom = 0.0  # chi-squared sums, beyond chance
    for leaf in list(fields.values())[:_FIELDS_EXAMINED]:
        by_row = dict(zip(leaf.node.rows, leaf.node.values, strict=True))
        bins = _binned([by_row.get(row) for row in rows])
        table = np.zeros((bins.max() + 1, len(values)))
        np.add.at(table, (bins, classes), 1)
        sizes = table.sum(axis=1, keepdims=True)
        freedom += (free := (len(table) - 1) * (len(values) - 1))
        whole += ((table - sizes * shares) ** 2 / (sizes * shares)).sum() - free
        ordered += ((table @ scaled) ** 2 / sizes[:, 0]).sum() - (len(table) - 1)
    return len(values) > 3 and ordered > max(
        _IN_ORDER * whole, 4 * math.sqrt(2 * freedom / len(values))
    )


def _binned(values: Sequence[Any]) -> Array:
    numbers = np.array(list(map(as_number, values)), float)
    keys: Any = list(map(str, values))
    if np.isfinite(numbers).mean() > 0.5 and (numbers % 1 > 0).any() | (
        len(set(keys)) > len(keys) / 5
    ):
        keys = np.searchsorted(np.nanquantile(numbers, np.arange(1, _BINS) / _BINS), numbers)
    return np.unique(keys, return_inverse=True)[1]


def _exposure_among(fields: Mapping[str, Leaf]) -> str | None:
    for path, leaf in fields.items():
        numbers = list(map(as_number, leaf.node.counts)) if "exposure" in name_words(path) else []
        if numbers and all(number and number > 0 for number in numbers):
            return path
    return None
