"""Rows of a delimited file, left where they lie in its bytes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from streamgrad.events.cells import CELL, CELLS_A_SLICE, PADDING, TEXT, Cells, put_cell
from streamgrad.events.paths import NO_FIELD, FieldTree
from streamgrad.jit import Array, copy_bytes, kernel, unsigned

_NOT_IN_UTF8 = 0xFF
_PICKED = np.dtype([(name, "i8") for name in ("position", "field", "key")])


@dataclass(frozen=True)
class TextTable:
    """Has what callers use of an Arrow batch, under the same names."""

    data: Array
    spans: Array  # by row and position
    positions: Mapping[str, int]  # of the columns that are shown

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def column_names(self) -> list[str]:
        return list(self.positions)

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, positions={name: self.positions[name] for name in names})

    def slice(self, start: int, rows: int) -> Self:
        return replace(self, spans=self.spans[start : start + rows])

    def to_pylist(self) -> list[dict[str, str]]:
        columns = [map(bytes.decode, self.texts(at)) for at in self.positions.values()]
        rows = zip(*columns, strict=True) if columns else [()] * len(self)
        return [dict(zip(self.positions, row, strict=True)) for row in rows]

    def texts(self, position: int) -> list[bytes]:
        return self.joined(position, is_parted=True).tobytes().split(bytes([_NOT_IN_UTF8]))[:-1]

    def joined(self, position: int, is_parted: bool = False) -> Array:
        """A column's values, one after the other."""
        size = int(self.spans["length"][:, position].sum()) + is_parted * len(self)
        _join(self.data, self.spans, position, is_parted, joined := np.empty(size + 8, np.uint8))
        return joined[:size]

    def with_columns(self, columns: Mapping[int, tuple[Array, Array]]) -> Self:
        """By position: the joined values to put there, and where each of them starts and ends."""
        spans, size = self.spans.copy(), len(self.data)
        for position, (joined, bounds) in columns.items():
            spans["start"][:, position] = size + bounds[:-1]
            spans["length"][:, position] = np.diff(bounds)
            size += len(joined)
        parts = [self.data, *(joined for joined, _ in columns.values())]
        data = np.concatenate([*parts, np.frombuffer(PADDING, np.uint8)])
        return replace(self, data=data, spans=spans)

    def with_constants(self, values: Mapping[str, str]) -> Self:
        width, encoded = self.spans.shape[1], [value.encode() for value in values.values()]
        spans = np.pad(self.spans.view(np.int64), [(0, 0), (0, len(values))]).view(self.spans.dtype)
        lengths = np.array(list(map(len, encoded)), np.int32)
        spans["start"][:, width:] = len(self.data) + np.cumsum(lengths) - lengths
        spans["length"][:, width:] = lengths
        data = np.concatenate([self.data, np.frombuffer(b"".join([*encoded, PADDING]), np.uint8)])
        positions = {**self.positions, **{name: at for at, name in enumerate(values, width)}}
        return replace(self, data=data, spans=spans, positions=positions)

    def cells(self, tree: FieldTree, keeps_empty: bool) -> Iterator[Cells]:
        """A slice at a time."""
        picked = _picked_columns(tuple(self.positions.items()), tree)
        rows_a_slice = CELLS_A_SLICE // max(len(picked), 1) + 1
        for start in range(0, len(self), rows_a_slice):
            spans = self.spans[start : start + rows_a_slice]
            cells = np.empty(len(spans) * len(picked), CELL)
            _pick(
                spans, picked, not keeps_empty, cells, bounds := np.empty(len(spans) + 1, np.int64)
            )
            yield Cells(self.data, cells, bounds, np.zeros(len(spans), np.uint8))


@lru_cache(maxsize=4)
def _picked_columns(positions: tuple[tuple[str, int], ...], tree: FieldTree) -> Array:
    root = tree.root(name for name, _ in positions)
    places = ((at, tree.step(root, name)) for name, at in positions)
    return np.array([(at, p.field, p.key) for at, p in places if p.field != NO_FIELD], _PICKED)


@kernel
def _join(data: Array, spans: Array, position: int, is_parted: bool, joined: Array) -> None:
    size = 0
    for row in range(len(spans)):
        span = spans[row, position]
        size = copy_bytes(data, span["start"], span["length"], joined, size)
        if is_parted:
            joined[size], size = _NOT_IN_UTF8, size + 1


@kernel
def _pick(spans: Array, picked: Array, least_length: int, cells: Array, bounds: Array) -> None:
    count = bounds[0] = 0
    for row in range(len(spans)):
        of_row = spans[row]
        for at in range(len(picked)):
            column = picked[at]
            span = of_row[unsigned(column["position"])]
            start, length = span["start"], span["length"]
            put_cell(cells, unsigned(count), column["field"], column["key"], TEXT, start, length)
            count += length >= least_length
        bounds[row + 1] = count
