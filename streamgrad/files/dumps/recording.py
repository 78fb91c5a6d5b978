"""Recordings: Avro container files of Kafka messages, with a checksum over the whole file."""

import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import fastavro
import msgspec
import numpy as np
import xxhash

from streamgrad import schemas
from streamgrad.codecs.avro.decoder import AvroDecoder, put_long
from streamgrad.codecs.wire import Wire
from streamgrad.config.source import Format, Framing
from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.events.paths import FieldTree
from streamgrad.files.dumps.messages import Messages, by_timestamps
from streamgrad.files.dumps.signatures import ABOUT_KEY, CHECKSUM_KEY
from streamgrad.files.opening import CHUNK_BYTES
from streamgrad.jit import Array, inlined, kernel

VERSION = 1

# The checksum is the header's first entry, so that it lies at a known place. It covers the rest.
_OPENING = b"Obj\x01\x02\x26%b\x40" % CHECKSUM_KEY.encode()
_BODY_START = len(_OPENING) + 32
_METADATA = {"type": "map", "values": "bytes"}
_SYNC = b"streamgrad.block"
_SCHEMA = schemas.load("RecordedEvent")
_HEAD = fastavro.parse_schema({"type": "record", "name": "Head", "fields": _SCHEMA["fields"][:3]})
_HEADERS = fastavro.parse_schema(_SCHEMA["fields"][5]["type"])
_FIELDS = ("offset", "timestamp", "key", "value", "headers.name", "headers.value")
_OFFSET, _TIMESTAMP, _KEY, _VALUE, _HEADER_NAME, _HEADER_VALUE = range(len(_FIELDS))
_BLOCK_BYTES = 2 << 20  # a reader holds up to two blocks of each partition
_MOST_BYTES_OF_NUMBERS = 48  # in one event


class _About(msgspec.Struct):
    version: int
    topics: dict[str, int]  # and how many partitions each has
    format: Format
    framing: Framing | None
    schemas: dict[str, Any]


class _Block(NamedTuple):
    position: int
    size: int
    events: int


class RecordingWriter:
    def __init__(self, file: BinaryIO, topics: Mapping[str, int], wire: Wire) -> None:
        self._file = file
        self._checksum = xxhash.xxh3_128()
        known = {frame.hex(): schema for frame, schema in wire.schemas.items()}
        about = _About(VERSION, dict(topics), wire.format, wire.framing, known)
        metadata = {
            ABOUT_KEY: msgspec.json.encode(about),
            "avro.codec": b"null",
            "avro.schema": Path(schemas.__file__).with_name(f"{_SCHEMA['name']}.avsc").read_bytes(),
        }
        file.write(_OPENING.ljust(_BODY_START, b"0"))
        self._write(_avro(_METADATA, metadata), _SYNC)

    def write_block(
        self,
        topic: str,
        partition: int,
        offsets: Array,
        timestamps: Array,
        columns: tuple[Sequence[Any], Sequence[bytes | None], Sequence[bytes | None]],
        new_schemas: Mapping[bytes, Any],
    ) -> None:
        """`columns` are the headers, keys and values of consecutive messages of a partition."""
        (headers, keys, values), count = columns, len(offsets)
        if any(headers):
            headers = [_encode_headers(tuple(listed)) if listed else None for listed in headers]
        lengths, joined = np.empty((3, count), np.int64), []
        for row, column in zip(lengths, (headers, keys, values), strict=True):
            row[:], chunk = _lengths_and_bytes(column)
            joined.append(np.frombuffer(chunk, np.uint8))
        if count > 1 and sum(map(len, joined)) > _BLOCK_BYTES:
            for half, new in ((slice(count // 2), new_schemas), (slice(count // 2, None), {})):
                halves: Any = [column[half] for column in columns]
                self.write_block(topic, partition, offsets[half], timestamps[half], halves, new)
            return
        first_head = head = _encode_head(topic, partition, ())
        if new_schemas:
            texts = tuple((frame.hex(), json.dumps(new)) for frame, new in new_schemas.items())
            first_head = _encode_head(topic, partition, texts)
        room = sum(map(len, joined)) + count * (len(head) + _MOST_BYTES_OF_NUMBERS)
        output = np.empty(room, np.uint8)
        arrays = [np.frombuffer(head, np.uint8), offsets, timestamps, lengths, *joined, output]
        size = _encode(*arrays)
        sizes = _avro("long", count) + _avro("long", size - len(head) + len(first_head))
        self._write(sizes + first_head, output[len(head) : size].data, _SYNC)

    def finish(self) -> None:
        self._file.seek(len(_OPENING))
        self._file.write(self._checksum.hexdigest().encode())

    def _write(self, *parts: bytes | memoryview) -> None:
        for part in parts:
            self._checksum.update(part)
            self._file.write(part)


class Recording:
    """Checks the whole file before it gives any of it."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        self._blocks: dict[tuple[int, int], list[_Block]] = defaultdict(list)
        self._decoder = AvroDecoder(_SCHEMA, FieldTree(_FIELDS))
        self._verify()
        try:
            self._read_index()
        except DataError:
            raise
        except Exception:  # the checksum holds, so some other program wrote this
            raise self._damaged() from None
        self.events = sum(block.events for blocks in self._blocks.values() for block in blocks)

    def messages(self) -> Iterator[Messages]:
        return by_timestamps(self._read_partition(*key) for key in sorted(self._blocks))

    def _damaged(self) -> DataError:
        return DataError(f"{self._name}: the recording is cut or corrupt; copy or record it again")

    def _verify(self) -> None:
        self._file.seek(0)
        opening, checksum = self._file.read(_BODY_START), xxhash.xxh3_128()
        while chunk := self._file.read(CHUNK_BYTES):
            checksum.update(chunk)
        if opening != _OPENING + checksum.hexdigest().encode():
            raise self._damaged()

    def _read_index(self) -> None:
        file, end = self._file, self._file.tell()
        file.seek(_BODY_START)
        text = _read(file, _METADATA)[ABOUT_KEY]
        if json.loads(text)["version"] != VERSION:
            raise DataError(f"{self._name} was recorded by a newer streamgrad; upgrade to read it")
        about = msgspec.json.decode(text, type=_About)
        known, numbers = about.schemas, {topic: at for at, topic in enumerate(about.topics)}
        while file.seek(len(_SYNC), io.SEEK_CUR) < end:
            events, size = _read(file, "long"), _read(file, "long")
            position, head = file.tell(), _read(file, _HEAD)
            if not 0 < events <= size <= end - position:
                raise self._damaged()
            known |= {frame: json.loads(schema) for frame, schema in head["schemas"].items()}
            key = numbers[head["topic"]], head["partition"]
            self._blocks[key].append(_Block(position, size, events))
            file.seek(position + size)
        self.topics = about.topics
        self.wire = Wire(about.format, about.framing, {bytes.fromhex(f): known[f] for f in known})

    def _read_partition(self, topic: int, partition: int) -> Iterator[Messages]:
        for position, size, count in self._blocks[topic, partition]:
            self._file.seek(position)
            if (decoded := self._decoder.decode_block(self._file.read(size), count)) is None:
                raise self._damaged()
            yield Messages(np.full(count, topic), np.full(count, partition), *_columns(decoded[0]))


def _columns(decoded: Cells) -> tuple[Array, ...]:
    """A block's offsets, timestamps, keys, headers and values."""
    cells, count = decoded.cells[: decoded.bounds[-1]], len(decoded.status)
    events = np.repeat(np.arange(count), np.diff(decoded.bounds))
    fields, starts = cells["field"], cells["value"]
    stops, block = starts + cells["length"], decoded.data.tobytes()

    def texts(chosen: Array) -> list[bytes]:
        spans = zip(starts[chosen].tolist(), stops[chosen].tolist(), strict=True)
        return [block[start:stop] for start, stop in spans]

    keys, headers, values = np.full((3, count), None, object)
    for column, chosen in ((keys, fields == _KEY), (values, fields == _VALUE)):
        found = texts(chosen)
        column[events[chosen]] = np.fromiter(found, object, len(found))
    chosen = fields >= _HEADER_NAME
    parts = zip(events[chosen].tolist(), fields[chosen].tolist(), texts(chosen), strict=True)
    for event, field, text in parts:
        if field == _HEADER_NAME:
            headers[event] = listed = headers[event] or []
            listed.append((text.decode(), None))
        else:
            listed[-1] = listed[-1][0], text
    return starts[fields == _OFFSET], starts[fields == _TIMESTAMP], keys, headers, values


def _avro(schema: Any, value: Any) -> bytes:
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, value)
    return output.getvalue()


def _read(file: BinaryIO, schema: Any) -> Any:
    return fastavro.schemaless_reader(file, schema)


@lru_cache(maxsize=1024)
def _encode_head(topic: str, partition: int, texts: tuple[tuple[str, str], ...]) -> bytes:
    return _avro(_HEAD, {"topic": topic, "partition": partition, "schemas": dict(texts)})


@lru_cache(maxsize=64)
def _encode_headers(headers: tuple[tuple[str, bytes | None], ...]) -> bytes:
    return _avro(_HEADERS, [{"name": name, "value": value} for name, value in headers])


def _lengths_and_bytes(column: Sequence[Any]) -> tuple[Any, bytes]:
    """A length of -1 stands for None."""
    try:
        return np.fromiter(map(len, column), np.int64, len(column)), b"".join(column)
    except TypeError:
        if column.count(None) == len(column):
            return -1, b""
        return [-1 if text is None else len(text) for text in column], b"".join(
            filter(None, column)
        )


@inlined
def _put_bytes(output: Array, position: int, source: Array, start: int, length: int) -> int:
    target, wanted = output[position : position + length], source[start : start + length]
    for at in range(length):
        target[at] = wanted[at]
    return position + length


@inlined
def _put_optional(output: Array, position: int, source: Array, start: int, length: int) -> int:
    position = put_long(output, position, 1 if length >= 0 else 0)
    if length < 0:
        return position
    return _put_bytes(output, put_long(output, position, length), source, start, length)


@kernel
def _encode(
    head: Array,
    offsets: Array,
    timestamps: Array,
    lengths: Array,
    headers: Array,
    keys: Array,
    values: Array,
    output: Array,
) -> int:
    position = header_at = key_at = value_at = 0
    for event in range(len(offsets)):
        position = _put_bytes(output, position, head, 0, len(head))
        position = put_long(output, put_long(output, position, offsets[event]), timestamps[event])
        if lengths[0, event] < 0:
            position = put_long(output, position, 0)
        else:
            position = _put_bytes(output, position, headers, header_at, lengths[0, event])
        position = _put_optional(output, position, keys, key_at, lengths[1, event])
        position = _put_optional(output, position, values, value_at, lengths[2, event])
        header_at += max(lengths[0, event], 0)
        key_at += max(lengths[1, event], 0)
        value_at += max(lengths[2, event], 0)
    return position
