"""Sees an operator's request through, with or without a running reducer."""

import time
from collections.abc import Callable

from streamgrad.config import Config
from streamgrad.consumers.reducer import reducer_loop
from streamgrad.consumers.runtime.service import new_id, step_until
from streamgrad.errors import BrokerError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.topics import KafkaTopics
from streamgrad.model.records import Head
from streamgrad.protocol.ports import Log, NewId
from streamgrad.protocol.requests import Request

_STAND_IN_AFTER_S = 2.0  # with no answer from a reducer, this process does its work
_TIMEOUT_S = 120.0


def carry_out(config: Config, cluster: Cluster, make: Callable[[Log, NewId], Request]) -> Head:
    """Give the head after it."""
    names, asked_s = config.names, None
    request = make(KafkaLog(cluster, names.updates_topic, names.readers_group), new_id)

    def stands_in() -> bool:
        return asked_s is not None and time.monotonic() - asked_s > _STAND_IN_AFTER_S

    deadline = time.monotonic() + _TIMEOUT_S
    with reducer_loop(config, cluster, KafkaTopics(cluster, config), stands_in) as loop:
        loop.follower.catch_up()

        def step() -> None:
            nonlocal asked_s
            loop.step(time.time())
            if loop.follower.state:
                request.step(loop.follower.state.head)
                asked_s = asked_s or time.monotonic()

        step_until(lambda: request.result is not None or time.monotonic() > deadline, step)
    if request.result is None:
        raise BrokerError("the change was not confirmed in time, and may still happen")
    return request.result
