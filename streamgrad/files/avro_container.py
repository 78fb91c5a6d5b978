"""Avro container files, split into bare datums.

The blocks are unpacked here because fastavro needs further packages for snappy and zstandard,
which pyarrow already has.
"""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, cast

import fastavro
import pyarrow as pa

from streamgrad.codecs.avro.decoder import AvroDecoder
from streamgrad.codecs.avro.schemas import parse_schema
from streamgrad.codecs.wire import BARE, Encoded, Wire
from streamgrad.errors import DataError
from streamgrad.events.paths import FieldTree
from streamgrad.files.opening import CHUNK_BYTES, ByteStream

MAX_BLOCK_BYTES = 256 << 20
SYNC_BYTES = 16


def read_avro(stream: ByteStream) -> Iterator[Encoded]:
    try:
        stream.read(4)
        metadata = _read_metadata(stream)
        sync = _read_exactly(stream, SYNC_BYTES)
        wire = Wire("avro", "bare", {BARE: json.loads(metadata["avro.schema"])})
        splitter = AvroDecoder(wire.schemas[BARE], FieldTree([]))
        plain = parse_schema(wire.schemas[BARE])[0]
    except DataError:
        raise
    except Exception as error:  # fastavro has no common base for its errors
        raise DataError(f"{stream.name}: the Avro header is cut or corrupt: {error}") from None
    codec = metadata.get("avro.codec", b"null").decode(errors="replace")
    if codec not in _INFLATERS:
        raise DataError(f'{stream.name}: Avro codec "{codec}" is not among {", ".join(_INFLATERS)}')

    payloads: list[bytes] = []
    rows_before = pending_bytes = 0
    while stream.peek(1):
        try:
            count = _read_long(stream)
            packed = _read_exactly(stream, _read_long(stream))
            if _read_exactly(stream, SYNC_BYTES) != sync:
                raise ValueError("its sync marker is wrong")
            block = _INFLATERS[codec](packed)
            if len(block) > MAX_BLOCK_BYTES:
                raise ValueError(f"it is over {MAX_BLOCK_BYTES >> 20} MiB")
            payloads += _split(block, count, splitter, plain)
        except DataError:
            raise
        except Exception as error:
            raise DataError(
                f"{stream.name}, row {rows_before + 1:,}: the Avro block is cut or corrupt: "
                f"{str(error) or 'it ends early'}"
            ) from None
        rows_before += count
        pending_bytes += len(block)
        if pending_bytes >= CHUNK_BYTES:
            yield Encoded(payloads, *wire)
            payloads, pending_bytes = [], 0
    yield Encoded(payloads, *wire)


def _split(block: bytes, count: int, splitter: AvroDecoder, schema: Any) -> list[bytes]:
    if not 0 <= count <= len(block):
        raise ValueError(f"it claims {count:,} events in {len(block):,} bytes")
    if decoded := splitter.decode_block(block, count):
        ends = decoded[1].cumsum().tolist()
        return [block[start:end] for start, end in pairwise([0, *ends])]
    # An event that the kernel will reject must not take the rest of the block with it.
    cursor = io.BytesIO(block)
    payloads, start = [], 0
    for _ in range(count):
        fastavro.schemaless_reader(cursor, schema, handle_unicode_errors="ignore")
        end = cursor.tell()
        payloads.append(block[start:end])
        start = end
    if start != len(block):
        raise ValueError("bytes are left over")
    return payloads


def _read_metadata(stream: ByteStream) -> dict[str, bytes]:
    metadata = {}
    while count := _read_long(stream):
        if count < 0:
            _read_long(stream)  # the size in bytes
        for _ in range(abs(count)):
            key = _read_exactly(stream, _read_long(stream)).decode()
            metadata[key] = _read_exactly(stream, _read_long(stream))
    return metadata


def _read_long(stream: ByteStream) -> int:
    cursor = io.BytesIO(stream.peek(10))
    number = fastavro.schemaless_reader(cursor, "long")
    stream.read(cursor.tell())
    return cast(int, number)


def _read_exactly(stream: ByteStream, size: int) -> bytes:
    if not 0 <= size <= MAX_BLOCK_BYTES:
        raise ValueError(f"it claims {size:,} bytes; the limit is {MAX_BLOCK_BYTES >> 20} MiB")
    data = stream.read(size)
    if len(data) < size:
        raise ValueError("it ends early")
    return data


def _unsnappy(packed: bytes) -> bytes:
    size = 0
    for index, byte in enumerate(packed[:5]):  # snappy starts with the size, as a varint
        size |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            break
    if size > MAX_BLOCK_BYTES:
        raise ValueError(f"it is over {MAX_BLOCK_BYTES >> 20} MiB")
    block: bytes = pa.decompress(packed[:-4], size, "snappy", asbytes=True)
    if zlib.crc32(block) != int.from_bytes(packed[-4:]):
        raise ValueError("its checksum is wrong")
    return block


def _unzstd(packed: bytes) -> bytes:
    inflater = pa.CompressedInputStream(pa.BufferReader(packed), "zstd")
    block = bytearray()
    while len(block) <= MAX_BLOCK_BYTES and (piece := inflater.read(CHUNK_BYTES)):
        block += piece
    return bytes(block)


_INFLATERS: dict[str, Callable[[bytes], bytes]] = {
    "null": bytes,
    "deflate": lambda packed: zlib.decompressobj(-15).decompress(packed, MAX_BLOCK_BYTES + 1),
    "snappy": _unsnappy,
    "zstandard": _unzstd,
    "bzip2": lambda packed: bz2.BZ2Decompressor().decompress(packed, MAX_BLOCK_BYTES + 1),
    "xz": lambda packed: lzma.LZMADecompressor().decompress(packed, MAX_BLOCK_BYTES + 1),
}
