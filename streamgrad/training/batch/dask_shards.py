"""The map-and-sum on a Dask cluster. Its workers need streamgrad, but not the files."""

import functools
import importlib.metadata
import logging
import math
import operator
from concurrent.futures import CancelledError
from typing import Any

from streamgrad.errors import ConfigError, StreamgradError
from streamgrad.training.batch.chunks import RowChunk
from streamgrad.training.batch.shards import StoredShards, Sum, Task

log = logging.getLogger(__name__)

_MAX_SHARD_BYTES = 128 << 20
_ATTEMPTS = 5
_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 60


def connect(address: str) -> Any:
    """A client of a cluster whose workers can run our tasks."""
    try:
        from distributed import Client
    except ImportError:
        raise ConfigError("--scheduler needs Dask: pip install 'streamgrad[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot reach the Dask scheduler at {address}: {error}") from None
    try:
        _await_worker(client)
        versions = client.run(importlib.metadata.version, "streamgrad", on_error="return")
        ours = importlib.metadata.version("streamgrad")
        for worker, version in versions.items():
            if version != ours and not isinstance(version, OSError):
                raise ConfigError(f"the Dask worker {worker} needs streamgrad {ours} installed")
    except BaseException:
        client.close()
        raise
    return client


def _await_worker(client: Any) -> None:
    if not client.nthreads():
        log.warning("Waiting for a Dask worker")
        try:
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
        except TimeoutError:
            raise StreamgradError("the Dask cluster has no worker; start one") from None


class _Parcel:
    """A shard that Dask moves as one value, and spills to disk by its size."""

    def __init__(self, chunks: list[RowChunk]) -> None:
        self.chunks = chunks

    def __sizeof__(self) -> int:
        return sum(array.nbytes for chunk in self.chunks for array in chunk)


def _run(task: Task[Sum], parcel: _Parcel) -> Sum:
    # An array may arrive read-only, and would then need a kernel of its own.
    return task(
        RowChunk(*(array if array.flags.writeable else array.copy() for array in chunk))
        for chunk in parcel.chunks
    )


class DaskShards:
    """Workers keep their shards between tasks. One that is lost is sent again from our disk."""

    def __init__(self, client: Any, stored: StoredShards, shards: int | None) -> None:
        self._client = client
        self._stored = stored
        size_bytes = sum(extent.size_bytes for extent in stored.extents)
        wanted = shards or sum(client.nthreads().values())
        self._extents = stored.dealt(max(wanted, math.ceil(size_bytes / _MAX_SHARD_BYTES), 1))
        self._parcels: dict[int, Any] = {}

    def sum(self, task: Task[Sum]) -> Sum:
        from distributed import KilledWorker

        for _ in range(_ATTEMPTS):
            try:
                return self._attempt(task)
            except (CancelledError, KilledWorker, OSError) as error:
                if self._client.status != "running":
                    raise StreamgradError("the Dask scheduler has gone; start it again") from None
                log.warning("A Dask worker was lost; sending its shards again")
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                _await_worker(self._client)
        raise StreamgradError(f"Dask lost work {_ATTEMPTS} times in a row ({cause}); see its logs")

    def _attempt(self, task: Task[Sum]) -> Sum:
        for shard, extents in enumerate(self._extents):
            if shard not in self._parcels or self._parcels[shard].status != "finished":
                self._parcels[shard] = self._send(_Parcel(list(map(self._stored.read, extents))))
        sent = self._send(task)
        futures = [self._client.submit(_run, sent, p, pure=False) for p in self._parcels.values()]
        # In order, and each dropped once it is added: the same sum each time, in little memory.
        sums = (futures.pop(0).result() for _ in self._parcels)
        return functools.reduce(operator.add, sums)  # type: ignore[no-any-return]

    def _send(self, value: Any) -> Any:
        return self._client.scatter([value], hash=False, timeout=_WORKER_TIMEOUT_S)[0]
