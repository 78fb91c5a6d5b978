"""The migration of records in format 1, which release 0.1.0 wrote."""

import io
import json
import struct
from functools import cache
from pathlib import Path
from typing import Any

import fastavro
import numpy as np

from streamgrad import schemas
from streamgrad.jit import Array
from streamgrad.learners.blocks import row_types
from streamgrad.learners.linear.tuning import TOTALS
from streamgrad.model.costs import Sums

_DATUM_SIZE = struct.Struct("<Q")
_COLUMNS = "weight", "squares", "trace"  # of the one block, which was not listed
_ENTRY = np.dtype(
    {
        "names": ["index", "weight", "squares", "gain", "trace"],
        "formats": ["<u4", "<f4", "<f4", "<u4", "<f4"],
    }
)
_CHANGE = np.dtype(
    [("index", "<u4"), ("gain_before", "<u4"), ("gain", "<f4")]
    + [(name + when, "<f4") for name in _COLUMNS for when in ("_before", "")]
)


def read_record(name: str, encoded: Array) -> Any:
    """A record's values as today's format has them."""
    weights_start = _DATUM_SIZE.size + _DATUM_SIZE.unpack_from(encoded.data)[0]
    datum = io.BytesIO(encoded[_DATUM_SIZE.size : weights_start].tobytes())
    values: Any = fastavro.schemaless_reader(datum, _schema(name))
    if values.get("spec"):
        values["spec"] = json.dumps(json.loads(values["spec"]) | {"as_stored": True})
    for record in (values, values.get("head", {})):
        for key in record.keys() & {"tuning", "tuning_before", "tuning_after"}:
            record[key] = _as_tuning(record[key])
    costs = values.get("costs", [])
    for record in costs if isinstance(costs, list) else [costs]:
        record["blocks"] = _as_sums(record["blocks"])
    if "cost_totals" in values:
        values["cost_totals"] = _as_sums(values["cost_totals"])
    if len(weights := encoded[weights_start:]):
        columns = [{"name": column, "width": 1} for column in _COLUMNS]
        rows = _as_rows(weights, name == "Partial")
        values["blocks"] = [{"name": "linear", "columns": columns, "rows": rows}]
    return values


def _as_rows(weights: Array, are_changes: bool) -> Array:
    old, types = weights.view(_CHANGE if are_changes else _ENTRY), row_types(len(_COLUMNS))
    rows = np.empty(len(old), types.change if are_changes else types.entry)
    rows["index"], rows["gain"] = old["index"], old["gain"]
    rows["values"] = np.column_stack([old[column] for column in _COLUMNS])
    if are_changes:
        rows["gain_before"] = old["gain_before"]
        rows["before"] = np.column_stack([old[f"{column}_before"] for column in _COLUMNS])
    return rows


@cache
def _schema(name: str) -> Any:
    by_name = json.loads(Path(schemas.__file__).with_name("format-1.json").read_text())
    return fastavro.parse_schema(by_name[name])


def _as_tuning(stored: bytes) -> bytes:
    """It had three totals, and three values a group."""
    totals, groups = np.split(np.frombuffer(stored), [3])
    return bytes(
        np.concatenate([totals, np.zeros(TOTALS - 3), groups, np.zeros(len(groups) // 3 * 2)])
    )


def _as_sums(stored: bytes) -> bytes:
    """They had the first nine columns. Costs from before each update stand in for the served."""
    old = np.frombuffer(stored).reshape(-1, 9)
    sums = np.pad(old, [(0, 0), (0, len(Sums._fields) - 9)])
    for name in ("cost", "cost_squared", "prediction"):
        sums[:, Sums._fields.index(f"served_{name}")] = old[:, Sums._fields.index(name)]
    return sums.tobytes()
