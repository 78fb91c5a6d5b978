"""Avro container files, split into bare datums.

fastavro reads the header and the blocks. Its own `block_reader` would unpack a block of any size,
and refuses schemas that Apache's reader takes.
"""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import fastavro
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA, SYNC_SIZE

from streamgrad.codecs.avro.decoder import AvroDecoder
from streamgrad.codecs.avro.schemas import parse_schema
from streamgrad.codecs.wire import BARE, Encoded, Wire
from streamgrad.errors import DataError
from streamgrad.events.paths import FieldTree
from streamgrad.files.opening import CHUNK_BYTES, ByteStream

MAX_BLOCK_BYTES = 256 << 20
_BLOCK = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Block",
        "fields": [
            {"name": "count", "type": "long"},
            {"name": "packed", "type": "bytes"},
            {"name": "sync", "type": {"type": "fixed", "name": "Sync", "size": SYNC_SIZE}},
        ],
    }
)


class _Bounded(NamedTuple):
    """fastavro believes any length."""

    stream: ByteStream

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_BLOCK_BYTES:
            raise ValueError(f"it claims {size:,} bytes; the limit is {MAX_BLOCK_BYTES >> 20} MiB")
        if len(data := self.stream.read(size)) < size:
            raise ValueError("it ends early")
        return data

    def record(self, schema: Any) -> Any:
        return fastavro.schemaless_reader(self, schema)  # type: ignore[arg-type]


def read_avro(stream: ByteStream) -> Iterator[Encoded]:
    try:
        _, metadata, sync = _Bounded(stream).record(HEADER_SCHEMA).values()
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
            count, packed, its_sync = _Bounded(stream).record(_BLOCK).values()
            if its_sync != sync:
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
