"""Cuts records into checksummed Kafka messages, and puts them together again."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_digest

from streamgrad.errors import ModelError
from streamgrad.jit import Array
from streamgrad.model.encoding import FORMAT_VERSION, R, decode, encode
from streamgrad.model.records import Commit, Partial, Promotion, Record, Rollback, Snapshot

CHUNK_BYTES = 512 << 10  # half of Kafka's default limit on a message
KINDS: tuple[type[Record], ...] = (Partial, Commit, Snapshot, Rollback, Promotion)

_MAGIC = b"SG"
_CHECKSUM_BYTES = 8  # of all that follows it
_HEADER = struct.Struct("<2sBB16sII")  # magic, version, kind, record id, index, count
_MAX_UNFINISHED = 256
_BYTES_ON_TRUST = 256 << 20  # set aside on a header's word


class Chunk(NamedTuple):
    version: int
    kind: type[Record]
    record_id: bytes
    number: int
    total: int
    body: memoryview

    @property
    def is_last(self) -> bool:
        return self.number == self.total - 1


def split(record: Record, record_id: bytes, chunk_bytes: int = CHUNK_BYTES) -> Iterator[bytes]:
    parts = encode(record)
    if sum(map(len, parts)) <= chunk_bytes:
        parts = [memoryview(b"".join(parts))]
    bodies = [
        part[at : at + chunk_bytes] for part in parts for at in range(0, len(part), chunk_bytes)
    ]
    kind = KINDS.index(type(record))
    for number, body in enumerate(bodies):
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, kind, record_id, number, len(bodies))
        checksum = xxh3_64(header)
        checksum.update(body)
        yield b"".join([checksum.digest(), header, body])


def parse_chunk(message: bytes | memoryview) -> Chunk | None:
    """The chunk in a message, or None if it is damaged or not ours."""
    view = memoryview(message)
    checksum, checked = view[:_CHECKSUM_BYTES], view[_CHECKSUM_BYTES:]
    if len(checked) < _HEADER.size or xxh3_64_digest(checked) != checksum:
        return None
    magic, version, kind, record_id, number, total = _HEADER.unpack_from(checked)
    if magic == _MAGIC and version > FORMAT_VERSION:
        raise ModelError(f"format version {version} is newer than this streamgrad; upgrade it")
    if magic != _MAGIC or kind >= len(KINDS):
        return None
    return Chunk(version, KINDS[kind], record_id, number, total, checked[_HEADER.size :])


class Assembly:
    """Each chunk is copied in as it comes, so that a large record is never held twice."""

    def __init__(self, first_offset: int, version: int) -> None:
        self.first_offset = first_offset
        self._version = version
        self.chunks = 0
        self._bytes, self._size = np.empty(0, np.uint8), 0

    def add(self, chunk: Chunk) -> None:
        end = self._size + len(chunk.body)
        if end > len(self._bytes):  # most chunks are of one size, so this is seldom repeated
            expected = len(chunk.body) * (chunk.total - chunk.number - 1)
            room = end + min(expected, max(end, _BYTES_ON_TRUST))
            self._bytes, held = np.empty(room, np.uint8), self.joined()
            self._bytes[: self._size] = held
        self._bytes[self._size : end] = chunk.body
        self._size, self.chunks = end, self.chunks + 1

    def joined(self) -> Array:
        return self._bytes[: self._size]

    def record(self, kind: type[R]) -> R:
        return decode(kind, self.joined(), self._version)


class Assembler:
    """Writers' chunks may interleave, repeat, or stop where a writer died."""

    def __init__(self) -> None:
        self._unfinished: dict[bytes, Assembly] = {}

    def add(self, offset: int, chunk: Chunk) -> Assembly | None:
        """Give the record that this chunk completes, if it does."""
        if chunk.number == 0:
            self._unfinished.setdefault(chunk.record_id, Assembly(offset, chunk.version))
        assembly = self._unfinished.get(chunk.record_id)
        if assembly is None or chunk.number != assembly.chunks:
            return None
        assembly.add(chunk)
        if chunk.is_last:
            return self._unfinished.pop(chunk.record_id)
        if len(self._unfinished) > _MAX_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None

    def forget_before(self, offset: int) -> None:
        """Drop the records that began before `offset`."""
        self._unfinished = {
            record_id: assembly
            for record_id, assembly in self._unfinished.items()
            if assembly.first_offset >= offset
        }
