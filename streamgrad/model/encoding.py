"""Records as bytes."""

import io
import json
import struct
import zlib
from functools import cache, lru_cache
from typing import Any, TypeVar

import fastavro
import msgspec
import numpy as np
from fastavro.schema import to_parsing_canonical_form

from streamgrad import schemas
from streamgrad.jit import Array
from streamgrad.learners.blocks import row_types
from streamgrad.model import format_1
from streamgrad.model.records import Partial, Record

FORMAT_VERSION = 2
_SIZES = struct.Struct("<II")  # of the schema and the datum
R = TypeVar("R", bound=Record)


def to_avro(record: Record) -> bytes:
    output, values = io.BytesIO(), msgspec.to_builtins(record, builtin_types=[bytes], enc_hook=len)
    schema = schemas.load(type(record).__name__)
    fastavro.schemaless_writer(output, schema, values, disable_tuple_notation=True)
    return output.getvalue()


def from_avro(kind: type[R], encoded: bytes) -> R:
    values = fastavro.schemaless_reader(io.BytesIO(encoded), schemas.load(kind.__name__))
    return msgspec.convert(values, kind, builtin_types=[bytes])


def encode(record: Record) -> list[memoryview]:
    """In parts, so that the rows of its blocks are not copied."""
    schema, datum = _packed_schema(type(record).__name__), to_avro(record)
    datum += bytes(-len(schema + datum) % 8)  # aligns the rows
    header = _SIZES.pack(len(schema), len(datum)) + schema + datum
    parts = getattr(record, "blocks", ())
    return [memoryview(header), *(part.rows.view(np.uint8).data for part in parts)]


def decode(kind: type[R], encoded: Array, version: int = FORMAT_VERSION) -> R:
    """Fields that the writer did not know get their defaults; those that we do not, are dropped."""
    read = format_1.read_record if version == 1 else _read_record
    return msgspec.convert(read(kind.__name__, encoded), kind, builtin_types=[bytes])


def _read_record(name: str, encoded: Array) -> Any:
    schema_size, datum_size = _SIZES.unpack_from(encoded.data)
    start = _SIZES.size + schema_size + datum_size
    header = io.BytesIO(encoded[_SIZES.size : start].tobytes())
    values: Any = fastavro.schemaless_reader(header, _unpacked_schema(header.read(schema_size)))
    for part in values.get("blocks", ()):
        types = row_types(sum(column["width"] for column in part["columns"]))
        row_type = types.change if name == Partial.__name__ else types.entry
        part["rows"] = np.frombuffer(encoded, row_type, part["rows"], start)
        start += part["rows"].nbytes
    return values


@cache
def _packed_schema(name: str) -> bytes:
    return zlib.compress(to_parsing_canonical_form(schemas.load(name)).encode())


@lru_cache(maxsize=32)
def _unpacked_schema(packed: bytes) -> Any:
    return fastavro.parse_schema(json.loads(zlib.decompress(packed)))
