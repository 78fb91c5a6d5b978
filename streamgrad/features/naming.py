"""Finds what features are called. Hashes cannot be undone, so this looks at events."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from streamgrad.events.cells import FLOAT, TEXT, TIME, Cells
from streamgrad.events.values.quantities import seconds_of
from streamgrad.features.featurize import Featurizer
from streamgrad.features.layout import TIME_PARTS
from streamgrad.features.rows import Rows
from streamgrad.features.words import word_spans
from streamgrad.jit import Array

_MAX_COMBINATIONS = 10_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_FORMATS = dict(zip(TIME_PARTS, ("%H", "%a", "%Y-%m-%d", "%Y-%m-%dT%H"), strict=True))


class Namer:
    """Featurizes each value of an event alone, to see which one gives a feature."""

    def __init__(self, featurizer: Featurizer, scaling: Array) -> None:
        self._featurizer = featurizer
        self._scaling = scaling
        self._known: dict[tuple[int, int], str] = {}

    def name(self, cells: Cells, event: int, group: int, index: int) -> str:
        kind, fields = self._featurizer.layout.group_names[group]
        if kind == "overlap":
            return "overlap of " + " and ".join(fields)
        if kind == "value" or index < self._featurizer.layout.first_hashed:
            return fields[0] if fields else kind
        if (group, index) not in self._known:
            self._probe(cells, event, group)
        return self._known.get((group, index), " & ".join(f"{field}=?" for field in fields))

    def _probe(self, cells: Cells, event: int, group: int) -> None:
        fields = self._featurizer.layout.group_names[group][1]
        own = cells.cells[cells.bounds[event] : cells.bounds[event + 1]]
        choices = [list(self._values(cells.data, own, field, group)) for field in fields]
        combinations = list(itertools.islice(itertools.product(*choices), _MAX_COMBINATIONS))
        probes = np.array([cell for chosen in combinations for cell, _ in chosen], own.dtype)
        bounds = np.arange(len(combinations) + 1) * len(fields)
        events = Cells(cells.data, probes, bounds, np.zeros(len(combinations), np.uint8))
        slices = self._featurizer.all_rows(events, self._scaling, labelled=False)
        for chosen, indices in zip(combinations, _indices_in(slices, group), strict=True):
            for index in indices:
                self._known.setdefault((group, index), " & ".join(name for _, name in chosen))

    def _values(self, data: Array, own: Array, field: str, group: int) -> Iterator[tuple[Any, str]]:
        """Each cell of a field, or each of its words, with what to call it."""
        spec, (kind, _) = self._featurizer.spec, self._featurizer.layout.group_names[group]
        role = self._featurizer.layout.crossed_as(field) if kind == "cross" else kind
        for cell in own[own["field"] == spec.fields.index(field)]:
            name = f"{field}.*" if cell["key"] else field
            if role in ("text", "words") and cell["kind"] >= TEXT:
                for word in _phrases(data, cell, spec.features.ngrams):
                    yield word, f"{name}={spelled(data, word).lower()}"
            elif role in ("number", "numeric", "linear"):
                yield cell, name
            elif role in _TIME_FORMATS:
                readings = self._featurizer.layout.tables.readings
                moment = _moment(seconds_of(readings, data, np.array([cell])) * 10**6)
                yield cell, f"{name}.{role}={moment:{_TIME_FORMATS[role]}}"
            else:
                yield cell, f"{name}={spelled(data, cell)}"


def _indices_in(slices: Iterator[Rows], group: int) -> Iterator[list[int]]:
    for rows in slices:
        indices, groups = (
            column[: rows.bounds[-1]].tolist() for column in (rows.indices, rows.groups)
        )
        for start, stop in itertools.pairwise(rows.bounds.tolist()):
            yield [indices[at] for at in range(start, stop) if groups[at] == group]


def _phrases(data: Array, cell: Any, ngrams: int) -> Iterator[tuple[int, ...]]:
    """Cells for a text's words, then its n-grams, so that a word is named before a phrase is."""
    start, key, length, field, kind = cell.item()
    text = data[start : start + length].tobytes()
    words = word_spans(text)
    for size in range(ngrams):
        for (first, _), (_, stop) in zip(words, words[size:], strict=False):
            yield start + first, key, stop - first, field, kind


def _moment(micros: int) -> datetime:
    try:
        return _EPOCH + timedelta(microseconds=micros)
    except OverflowError:
        return _EPOCH


def spelled(data: Array, cell: Any, most_characters: int = 80) -> str:
    value, _, length, _, kind = cell
    if kind >= TEXT:
        text = data[value : value + length].tobytes().decode(errors="replace").strip()
        return text[:most_characters]
    if kind == FLOAT:
        number = float(np.int64(value).view(np.float64))
        if math.isfinite(number) and number.is_integer():
            return str(int(number))
        return str(
            np.float32(number)
            if abs(number) < 1e38 and float(np.float32(number)) == number
            else number
        )
    return _moment(int(value)).isoformat() if kind == TIME else str(value)
