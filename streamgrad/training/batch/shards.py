"""The map-and-sum: a task sums over each shard's chunks, and the shards' sums are added."""

import functools
import mmap
import operator
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from streamgrad.errors import DataError
from streamgrad.training.batch.chunks import ChunkKey, ChunkMaker, RowChunk

Item = TypeVar("Item")
Sum = TypeVar("Sum")  # anything with +
Task = Callable[[Iterable[RowChunk]], Sum]

_KINDS = RowChunk(*map(np.dtype, ("i8", "f8", "f8", "f8", "f8", "u4", "u2")))  # type: ignore[arg-type]


class Shards(Protocol):
    def sum(self, task: Task[Sum]) -> Sum: ...


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_and_sum(task: Callable[[Iterable[Item]], Sum], shards: Sequence[Iterable[Item]]) -> Sum:
    """Run each shard on a thread. A failure or an interrupt ends them all at their next item."""
    is_over = threading.Event()

    def until_over(shard: Iterable[Item]) -> Iterator[Item]:
        for item in shard:
            if is_over.is_set():
                return
            yield item

    with ThreadPoolExecutor(len(shards)) as pool:
        try:
            sums = [pool.submit(task, until_over(shard)) for shard in shards]
            wait(sums, return_when=FIRST_EXCEPTION)
        finally:
            is_over.set()
    return functools.reduce(operator.add, [future.result() for future in sums])


class StreamedShards(NamedTuple):
    """For one task only: each shard takes the next chunk as it is read."""

    maker: ChunkMaker
    shards: int

    def sum(self, task: Task[Sum]) -> Sum:
        streams = [(chunk for _, chunk in self.maker.chunks()) for _ in range(self.shards)]
        return map_and_sum(task, streams)


class Extent(NamedTuple):
    key: ChunkKey
    file: int
    offset: int
    size_bytes: int
    lengths: tuple[int, ...]


class StoredShards:
    """Chunks in temporary files. Only those in use are mapped, so they may exceed memory."""

    def __init__(self, maker: ChunkMaker, shards: int) -> None:
        self.count = shards
        # One for each thread, since writes to a file take turns.
        self._files = [tempfile.TemporaryFile(buffering=0) for _ in range(min(shards, cores()))]  # noqa: SIM115
        self._free = list(range(len(self._files)))
        self.extents = sorted(map_and_sum(self._write, [maker.chunks() for _ in self._files]))

    def close(self) -> None:
        for file in self._files:
            file.close()

    def sum(self, task: Task[Sum]) -> Sum:
        return map_and_sum(task, [map(self.read, dealt) for dealt in self.dealt(self.count)])

    def dealt(self, shards: int) -> list[list[Extent]]:
        return [self.extents[first::shards] for first in range(min(shards, len(self.extents)))]

    def read(self, extent: Extent) -> RowChunk:
        """The stored chunk itself: a change to it is kept."""
        file = self._files[extent.file].fileno()
        mapped = mmap.mmap(file, extent.size_bytes, offset=extent.offset)
        arrays, start = [], 0
        for kind, length in zip(_KINDS, extent.lengths, strict=True):
            arrays.append(np.frombuffer(mapped, kind, length, start))
            start += arrays[-1].nbytes
        return RowChunk(*arrays)

    def _write(self, chunks: Iterable[tuple[ChunkKey, RowChunk]]) -> list[Extent]:
        number, extents, offset = self._free.pop(), [], 0
        for key, chunk in chunks:
            size = sum(array.nbytes for array in chunk)
            try:
                self._files[number].seek(offset)
                for array in chunk:
                    unwritten = array.view(np.uint8)
                    while len(unwritten):
                        unwritten = unwritten[self._files[number].write(unwritten.data) :]
            except OSError as error:
                raise DataError(
                    f"cannot keep the decoded rows in {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a folder with room for 12 bytes a feature of each row"
                ) from None
            extents.append(Extent(key, number, offset, size, tuple(map(len, chunk))))
            offset += size + -size % mmap.ALLOCATIONGRANULARITY
        return extents
