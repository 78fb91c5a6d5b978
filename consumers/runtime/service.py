"""What the long-running services share: stepping until a signal, through passing faults."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from streamgrad.errors import Unavailable

if TYPE_CHECKING:
    from streamgrad.config import Config
    from streamgrad.kafka.cluster import Cluster
    from streamgrad.protocol.ports import Topics

log = logging.getLogger(__name__)

SUPERVISOR_VARIABLE = "STREAMGRAD_SUPERVISOR_PID"
STOP_GRACE_S = 5.0
_RETRY_S = 0.5
_WARN_EVERY_S = 10.0

Result = TypeVar("Result")


def new_id() -> bytes:
    return uuid.uuid4().bytes


class StopSignal:
    """True once SIGTERM or Ctrl-C has come. A second one ends the process at once."""

    def __init__(self) -> None:
        self._is_set = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)

    def __call__(self) -> bool:
        return self._is_set

    def _on_signal(self, number: int, _: object) -> None:
        self._is_set = True
        signal.signal(number, signal.SIG_DFL)


def service_stop(supervised: bool = False, grace_s: float = STOP_GRACE_S) -> Callable[[], bool]:
    """Says when to stop: on a signal, or once the supervisor is gone.

    Kafka's client can wait for half a minute on a broker that is down. A service may be killed at
    any point, so one that is still there after `grace_s` just exits.
    """
    signalled = StopSignal()
    # The supervisor names itself, since it may be dead before this line runs.
    parent = int(os.environ.get(SUPERVISOR_VARIABLE, os.getppid()))

    def should_stop() -> bool:
        return signalled() or (supervised and os.getppid() != parent)

    def exit_when_overdue() -> None:
        while not should_stop():
            time.sleep(0.25)
        time.sleep(grace_s)
        log.warning("Stopping without a handover; unsent work will be done again")
        sys.stderr.flush()
        os._exit(0)

    threading.Thread(target=exit_when_overdue, daemon=True).start()
    return should_stop


class _Retries:
    def __init__(self) -> None:
        self._warned_s = -_WARN_EVERY_S

    def wait(self, fault: Exception) -> None:
        if time.monotonic() - self._warned_s >= _WARN_EVERY_S:
            log.warning("%s; trying again", str(fault).splitlines()[0])
            self._warned_s = time.monotonic()
        time.sleep(_RETRY_S)


def step_until(should_stop: Callable[[], bool], step: Callable[[], None]) -> None:
    gc.freeze()  # so that collections pass over all that start-up made
    retries = _Retries()
    while not should_stop():
        try:
            step()
        except Unavailable as fault:
            retries.wait(fault)


def patiently(attempt: Callable[[], Result], passing: type[Exception] = Unavailable) -> Result:
    """Try until it works. Only `service_stop` ends the wait."""
    retries = _Retries()
    while True:
        try:
            return attempt()
        except passing as fault:
            retries.wait(fault)


def connect(config: Config, is_patient: bool) -> Cluster:
    """Patience suits a child, whose supervisor has shown that the address is right."""
    from streamgrad.kafka.cluster import Cluster, Unreachable

    properties = config.kafka_properties()
    return patiently(lambda: Cluster(properties), Unreachable if is_patient else Unavailable)


def open_topics(config: Config, cluster: Cluster, warns: bool = True) -> Topics:
    """The source topics, once the pipeline's own are there too."""
    from streamgrad.kafka.own_topics import ensure_pipeline_topics
    from streamgrad.kafka.topics import KafkaTopics

    topics = patiently(lambda: KafkaTopics(cluster, config))
    patiently(lambda: ensure_pipeline_topics(cluster, config.names, warns))
    return topics
