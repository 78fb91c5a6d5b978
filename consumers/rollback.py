"""Lists a pipeline's kept versions, and has one restored."""

import time
from datetime import UTC, datetime
from typing import Any

from streamgrad.config import Config
from streamgrad.consumers.reducer import reducer_loop
from streamgrad.consumers.runtime.service import new_id, step_until
from streamgrad.errors import BrokerError, ModelError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.topics import KafkaTopics
from streamgrad.model.records import Head
from streamgrad.protocol.rollback import Attempt, restorable_versions

_STAND_IN_AFTER_S = 2.0  # with no answer from a reducer, this process does its work
_TIMEOUT_S = 120.0


def list_versions(head: Head) -> dict[str, Any]:
    known = {kept.version: (kept.time_ms, kept.learned) for kept in head.snapshots}
    known[head.version] = head.time_ms, head.total("learned")
    notes = {kept.version: "suspect" for kept in head.snapshots if kept.suspect}
    notes[head.guard.trusted_version] = "good"
    versions = []
    for version in sorted(restorable_versions(head)):
        time_ms, learned = known.get(version, (None, None))
        when = time_ms and f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}"
        versions.append(
            {"version": version, "time": when, "learned": learned, "note": notes.get(version, "")}
        )
    return {"version": head.version, "held_reason": head.held_reason, "versions": versions}


def roll_back(config: Config, cluster: Cluster, head: Head, target: str) -> Head:
    """Give the head after the rollback."""
    if target not in ("good", "latest") and not (target.isascii() and target.isdecimal()):
        raise ModelError('--to takes a version, "good" or "latest"; `rollback` lists the versions')
    named = {"good": head.guard.trusted_version, "latest": None}
    updates = KafkaLog(cluster, config.names.updates_topic, config.names.readers_group)
    attempt = Attempt(named[target] if target in named else int(target), updates, new_id)
    asked_s = None

    def stands_in() -> bool:
        return asked_s is not None and time.monotonic() - asked_s > _STAND_IN_AFTER_S

    deadline = time.monotonic() + _TIMEOUT_S
    with reducer_loop(config, cluster, KafkaTopics(cluster, config), stands_in) as loop:

        def step() -> None:
            nonlocal asked_s
            loop.step(time.time())
            if loop.follower.state:
                attempt.step(loop.follower.state.head)
                asked_s = asked_s or time.monotonic()

        step_until(lambda: attempt.result is not None or time.monotonic() > deadline, step)
    if attempt.result is None:
        raise BrokerError("the rollback was not confirmed in time, and may still happen")
    return attempt.result
