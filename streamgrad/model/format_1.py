"""The migration of records in format 1, which release 0.1.0 wrote."""

import io
import json
import struct
from functools import cache
from pathlib import Path
from typing import Any

import fastavro

from streamgrad import schemas
from streamgrad.jit import Array

_DATUM_SIZE = struct.Struct("<Q")


def read_record(name: str, encoded: Array) -> tuple[Any, int]:
    """A record's values as today's format has them, and where its weights start."""
    weights_start = _DATUM_SIZE.size + _DATUM_SIZE.unpack_from(encoded.data)[0]
    datum = io.BytesIO(encoded[_DATUM_SIZE.size : weights_start].tobytes())
    values: Any = fastavro.schemaless_reader(datum, _schema(name))
    if values.get("spec"):
        values["spec"] = json.dumps(json.loads(values["spec"]) | {"as_stored": True})
    return values, weights_start


@cache
def _schema(name: str) -> Any:
    by_name = json.loads(Path(schemas.__file__).with_name("format-1.json").read_text())
    return fastavro.parse_schema(by_name[name])
