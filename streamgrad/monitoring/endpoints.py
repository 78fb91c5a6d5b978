"""Gives a worker or a reducer its endpoints for operators."""

import time

from streamgrad.config import Config
from streamgrad.kafka.cluster import Cluster
from streamgrad.monitoring.http import serve_endpoints
from streamgrad.monitoring.monitor import Monitor
from streamgrad.monitoring.roles import ReducerRole, WorkerRole
from streamgrad.protocol.ports import GroupMember
from streamgrad.protocol.reducer_loop import ReducerLoop
from streamgrad.protocol.worker_loop import WorkerLoop


def monitor_worker(
    config: Config,
    cluster: Cluster,
    loop: WorkerLoop,
    source: GroupMember,
    address: tuple[str, int],
) -> None:
    _monitor(config, cluster, WorkerRole(config, loop, source), address)


def monitor_reducer(
    config: Config, cluster: Cluster, loop: ReducerLoop, address: tuple[str, int]
) -> None:
    _monitor(config, cluster, ReducerRole(loop), address)


def _monitor(
    config: Config, cluster: Cluster, role: WorkerRole | ReducerRole, address: tuple[str, int]
) -> None:
    monitor, step = Monitor(config, cluster, role), role.loop.step

    def watched_step(now_s: float) -> None:
        monitor.stepped_s = time.monotonic()
        step(now_s)

    role.loop.step = watched_step  # type: ignore[method-assign]
    serve_endpoints(monitor, address, monitor.why_unhealthy, monitor.why_unready)
