"""The worker service."""

import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from streamgrad.config import Config
from streamgrad.consumers.runtime.service import connect, new_id, open_topics, step_until
from streamgrad.consumers.runtime.vanished_log import VanishedLog
from streamgrad.errors import Unavailable
from streamgrad.kafka.logs import KafkaLog, KafkaRejects
from streamgrad.kafka.own_topics import TopicWatch
from streamgrad.kafka.source import KafkaMember
from streamgrad.protocol.worker_loop import WorkerLoop, WorkerPorts

log = logging.getLogger(__name__)

_LAST_COMMIT_WAIT_S = 1.0
_PATIENCE_S = 10.0


def run_worker(
    config: Config,
    should_stop: Callable[[], bool],
    metrics: tuple[str, int] | None,
    supervised: bool = False,
    expects_more: bool = True,
) -> None:
    names = config.names
    cluster = connect(config, is_patient=supervised)
    with (
        closing(KafkaMember(cluster, config)) as source,
        closing(KafkaLog(cluster, names.model_topic, names.readers_group)) as model_log,
    ):
        ports = WorkerPorts(
            source=source,
            topics=open_topics(config, cluster, warns=not supervised),
            updates=KafkaLog(cluster, names.updates_topic, names.readers_group).open_writer(),
            model_log=model_log,
            rejects=KafkaRejects(cluster, names.rejects_topic),
            new_id=new_id,
        )
        loop = WorkerLoop(config, ports, expects_more)
        if metrics:
            from streamgrad.monitoring.endpoints import monitor_worker

            monitor_worker(config, cluster, loop, source, metrics)
        watch = TopicWatch(cluster, names)
        active_s, vanished = time.monotonic(), VanishedLog("events")

        def step() -> None:
            nonlocal active_s
            if not supervised:
                watch.check()
            loop.step(now_s := time.monotonic())
            if loop.worker and not supervised and not loop.worker.has_work:
                vanished.note(loop.worker.model.vanished_fields)
            if loop.worker is not None and loop.in_flight is None:
                active_s = now_s
            elif now_s - active_s > _PATIENCE_S:
                log.warning("Waiting for a reducer; is `streamgrad reducer` running?")
                active_s = now_s + 5 * _PATIENCE_S

        step_until(should_stop, step)
        with suppress(Unavailable):  # what is not sent is read again from the frontier
            _hand_over(loop)


def _hand_over(loop: WorkerLoop) -> None:
    """Send the last partial, and give it a moment to land before others take the partitions."""
    loop.flush(time.monotonic())
    deadline = time.monotonic() + _LAST_COMMIT_WAIT_S
    while loop.in_flight is not None and time.monotonic() < deadline:
        loop.await_commit(time.monotonic())
