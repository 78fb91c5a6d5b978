"""Files and standard input, opened as streams of decompressed bytes."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from streamgrad.errors import DataError
from streamgrad.files.live_pipe import LivePipe

STDIN = "-"
CHUNK_BYTES = 2 << 20
MAX_ROW_BYTES = 16 << 20

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class ByteStream:
    """Bytes that can be looked at before they are read, even from a pipe."""

    closed = False  # pyarrow asks

    def __init__(self, name: str, read: Callable[[int], bytes], file: BinaryIO | None) -> None:
        self.name = name
        self.file = file  # set where the bytes are those of a seekable file
        self.bytes_read = 0
        self._read = read
        self._ahead = b""
        self.pipe: LivePipe | None = None  # if it is read in place of `read`

    def peek(self, size: int) -> bytes:
        if (short := size - len(self._ahead)) > 0:
            has_line = self._ahead.endswith(b"\n")
            self._ahead += self.pipe.read(short, has_line) if self.pipe else self._read(short)
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        """Read `size` bytes, or fewer at the end."""
        data = self.peek(size)
        self._ahead = self._ahead[size:]
        self.bytes_read += len(data)
        return data

    def close(self) -> None:
        self.closed = True


@contextmanager
def open_stream(
    path: str, *, sampling: bool = False, is_live: bool = False
) -> Iterator[tuple[ByteStream, ByteStream]]:
    """Open a path, and give its bytes as stored and as decompressed.

    What is read from standard input while `sampling` is kept, for the next reader to see too.
    If it `is_live`, a pipe of text gives whole lines as they come, so a read may be short.
    """
    with ExitStack() as stack:
        if path == STDIN:
            file, stored = (
                sys.stdin.buffer,
                ByteStream("standard input", _stdin_reader(sampling), None),
            )
        else:
            try:
                file = stack.enter_context(open(path, "rb"))
            except OSError as error:
                raise DataError(f"cannot read {path}: {error.strerror}") from None
            read = _reporting(file.read, f"cannot read {path}")
            stored = ByteStream(path, read, file if file.seekable() else None)
        stored.pipe = LivePipe(file) if is_live and not file.seekable() else None
        content = stored
        for magic, codec in _CODECS.items():
            if stored.peek(len(magic)) == magic:
                import pyarrow as pa

                inflater = stack.enter_context(pa.CompressedInputStream(stored, codec))
                read = _reporting(inflater.read, f"{stored.name} is cut short or corrupt {codec}")
                content = ByteStream(stored.name, read, None)
                break
        yield stored, content


@contextmanager
def seekable(stream: ByteStream) -> Iterator[BinaryIO]:
    """The stream's own file, or a temporary copy of a pipe or of compressed content."""
    if stream.file is not None:
        yield stream.file
        return
    with tempfile.TemporaryFile() as copy:
        while data := stream.read(CHUNK_BYTES):
            copy.write(data)
        yield copy


def check_utf8(data: bytes, name: str, lines_before: int) -> None:
    if data.isascii():
        return
    try:
        data.decode()
    except UnicodeDecodeError as error:
        line = lines_before + data.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{name}, line {line:,}: byte 0x{data[error.start]:02x} is not UTF-8 text; "
            "save the file as UTF-8"
        ) from None


def _reporting(read: Callable[[int], bytes], fault: str) -> Callable[[int], bytes]:
    def read_or_report(size: int) -> bytes:
        try:
            return read(size)
        except OSError as error:
            raise DataError(f"{fault}: {error.strerror or error}") from None

    return read_or_report


def sampled_stdin_bytes() -> int:
    return len(_sampled_bytes(sys.stdin.buffer))


@functools.lru_cache(maxsize=1)
def _sampled_bytes(pipe: BinaryIO) -> bytearray:
    return bytearray()


def _stdin_reader(sampling: bool) -> Callable[[int], bytes]:
    pipe = sys.stdin.buffer
    sampled = _sampled_bytes(pipe)
    replay = bytearray(sampled) if sampling else sampled

    def read(size: int) -> bytes:
        again = bytes(replay[:size])
        del replay[:size]
        fresh = pipe.read(size - len(again))
        if sampling:
            sampled.extend(fresh)
        return again + fresh

    return read
