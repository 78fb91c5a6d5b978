"""The services' HTTP endpoints for operators."""

import os

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server

from streamgrad.config import Config
from streamgrad.errors import StreamgradError
from streamgrad.kafka.cluster import Cluster
from streamgrad.monitoring.metrics import ModelCollector
from streamgrad.protocol.ports import Source
from streamgrad.protocol.reducer_loop import ReducerLoop
from streamgrad.protocol.worker_loop import WorkerLoop


def monitor_worker(
    config: Config, cluster: Cluster, loop: WorkerLoop, source: Source, address: tuple[str, int]
) -> None:
    _serve(
        ModelCollector(config.name, lambda: loop.follower.state, lambda: source.assignment),
        *address,
    )


def monitor_reducer(
    config: Config, cluster: Cluster, loop: ReducerLoop, address: tuple[str, int]
) -> None:
    _serve(ModelCollector(config.name, lambda: loop.follower.state, lambda: None), *address)


def _serve(collector: ModelCollector, host: str, port: int) -> None:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)
    try:
        start_http_server(port, host, registry)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise StreamgradError(f"cannot serve metrics on {host}:{port}: {cause}") from None
