"""An estimator's X, y and sample weights, as a stream of events."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from streamgrad.codecs.wire import Encoded
from streamgrad.errors import DataError
from streamgrad.events.stream import EventStream
from streamgrad.files.batches import FileBatch
from streamgrad.files.in_memory import as_json, as_table, stream_of
from streamgrad.files.reading import MAX_BATCH_ROWS, slice_of
from streamgrad.jit import Array


class BadInput(DataError, ValueError):
    """scikit-learn expects a ValueError, and some of its own words."""


class Examples:
    """An Arrow table, or dicts. An array's columns are named x0, x1 and so on."""

    def __init__(self, rows: Any, names: list[str] | None = None) -> None:
        """`names` are those to give an array's columns, if it has as many."""
        self.is_array = self.is_numbers = False
        if hasattr(rows, "toarray"):
            raise BadInput("sparse input is not supported; give the categories and words as such")
        if isinstance(rows, Mapping):
            raise BadInput("X is one dict; give several rows, or use learn_one or predict_one")
        rows = list(rows) if isinstance(rows, Iterator) else rows
        if hasattr(rows, "iterrows") and all(isinstance(name, str) for name in rows.columns):
            rows = rows.reset_index(drop=True)
        elif hasattr(rows, "iterrows") or not (
            hasattr(rows, "__arrow_c_stream__") or _has_dicts(rows)
        ):
            rows = self._of_array(np.asarray(rows), names)
        table = as_table(rows)
        self._rows: Any = table if table is not None else _as_dicts(rows)

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def columns(self) -> list[str] | None:
        return self._rows.column_names if isinstance(self._rows, pa.Table) else None

    def column(self, name: str) -> Array:
        if self.columns is None:
            return np.array([row.get(name) for row in self._rows])
        if name not in self.columns:
            raise BadInput(f'X has no column "{name}"; give the labels as y')
        return self._rows[name].to_numpy()  # type: ignore[no-any-return]

    def put(self, name: str, values: Array) -> None:
        if len(values) != len(self):
            raise BadInput(f"X has {len(self):,} rows, but there are {len(values):,} of {name}")
        if self.columns is None:
            self._rows = [
                {**row, name: value} for row, value in zip(self._rows, values.tolist(), strict=True)
            ]
        else:
            others = self._rows.drop_columns([name] * (name in self.columns))
            self._rows = others.append_column(name, pa.array(values))

    def stream(self) -> EventStream:
        return stream_of(self._rows)

    def batches(self) -> Iterator[FileBatch]:
        """As a file of them would give."""
        for start in range(0, len(self), MAX_BATCH_ROWS):
            part = self._rows[start : start + MAX_BATCH_ROWS]
            if self.columns is None:
                yield FileBatch(Encoded(as_json(part), "json"), "X", start)
            else:
                yield FileBatch(
                    slice_of(pa.concat_batches(part.to_batches()), 0, len(part)), "X", start
                )

    def _of_array(self, array: Array, names: list[str] | None) -> Any:
        if array.ndim != 2:
            raise BadInput(f"X has {array.ndim} dimension(s), and needs 2. Reshape your data")
        if array.dtype.kind == "c":
            raise BadInput("Complex data not supported")
        if not array.shape[1]:
            raise BadInput(
                f"X has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
            )
        if not names or len(names) != array.shape[1]:
            names = [f"x{at}" for at in range(array.shape[1])]
        if array.dtype == object and all(type(value) in (int, float) for value in array.flat):
            array = array.astype(float)
        self.is_array, self.is_numbers = True, array.dtype.kind in "biuf"
        if array.dtype == object:
            return [dict(zip(names, row, strict=True)) for row in array.tolist()]
        return pa.table(dict(zip(names, np.ascontiguousarray(array.T), strict=True)))


def _has_dicts(rows: Any) -> bool:
    return isinstance(rows, list | tuple) and len(rows) > 0 and isinstance(rows[0], Mapping)


def _as_dicts(rows: Any) -> list[Any]:
    return list(rows.to_dict("records") if hasattr(rows, "iterrows") else rows)


def as_column(values: Any, name: str, warning: type[Warning] = UserWarning) -> Array:
    column = np.asarray(values)
    if column.ndim == 2 and column.shape[1] == 1 and name == "y":
        warnings.warn("A column-vector y was passed when a 1d array was expected", warning, 4)
        column = column[:, 0]
    if column.ndim != 1 or column.dtype.kind == "c":
        raise BadInput(f"{name} should be a 1d array of real values, with one for each row")
    is_absent = ~np.isfinite(column) if column.dtype.kind == "f" else None
    if column.dtype == object:
        is_absent = pa.array(column, from_pandas=True).is_null().to_numpy(zero_copy_only=False)
    if is_absent is not None and is_absent.any():
        raise BadInput(f"Input {name} contains NaN or infinity, first in row {is_absent.argmax()}")
    return column
