"""Creates a pipeline's topics, and checks those that were there for settings that lose data."""

import logging
import time
from collections.abc import Iterator, Mapping

from streamgrad.config.names import KafkaNames
from streamgrad.errors import BrokerError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.creation import MAX_REPLICAS

log = logging.getLogger(__name__)

# The reducer trims these topics itself; small segments let the broker free what it trims.
_KEEPS_ALL = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_ONE_MEGABYTE = {"max.message.bytes": "1048588"}  # Kafka's default, which a broker may lower
LOG_SETTINGS = {
    **_KEEPS_ALL,
    **_ONE_MEGABYTE,
    "segment.bytes": str(128 << 20),
    "unclean.leader.election.enable": "false",
}
_WATCH_EVERY_S, _MISSES_TO_STOP = 3.0, 4
_SMALLEST_MESSAGE_LIMIT = 1_000_000  # the client's batches of chunks are this large


def ensure_pipeline_topics(cluster: Cluster, names: KafkaNames, warns: bool = True) -> None:
    for role, topic, settings in (
        ("model", names.model_topic, LOG_SETTINGS),
        ("updates", names.updates_topic, LOG_SETTINGS),
        ("rejects", names.rejects_topic, _ONE_MEGABYTE),
    ):
        cluster.ensure_topic(topic, 1, settings)
        for risk in _check(cluster, topic, role):
            log.log(logging.WARNING if warns else logging.DEBUG, "%s", risk)


class TopicWatch:
    """Stops a service whose topics are gone for good, as when the broker has lost its disk."""

    def __init__(self, cluster: Cluster, names: KafkaNames) -> None:
        self._cluster, self._topics = cluster, {names.model_topic, names.updates_topic}
        self._checked_s, self._misses = time.monotonic(), 0

    def check(self) -> None:
        if time.monotonic() - self._checked_s < _WATCH_EVERY_S:
            return
        self._checked_s = time.monotonic()
        missing = self._topics - self._cluster.describe(self._topics).keys()
        self._misses = self._misses + 1 if missing else 0
        if self._misses >= _MISSES_TO_STOP:
            raise BrokerError(
                f"the topic {min(missing)} is gone: it was deleted, or the broker lost its data\n"
                "Start again to make it anew; model.start_from = FILE brings back an export."
            )


def _check(cluster: Cluster, topic: str, role: str) -> Iterator[str]:
    """Raise on what is sure to go wrong, and yield what only may."""
    if role != "rejects" and (partitions := len(cluster.partitions([topic]))) != 1:
        raise BrokerError(f"{topic} has {partitions} partitions; make it anew with one")
    try:
        settings = cluster.settings(topic)
    except BrokerError as error:
        yield f"Cannot check {topic} for settings that lose data: {error}"
        return
    if wrong := _wrong_settings(settings, role):
        found = ", ".join(f"{key}={settings[key]}" for key in wrong)
        needed = ", ".join(f"{key}={value}" for key, value in wrong.items())
        raise BrokerError(f"{topic} has {found}, which would lose or refuse its data; set {needed}")
    if role == "model":
        yield from _replication_risks(settings, topic, cluster.brokers)


def _wrong_settings(settings: Mapping[str, str], role: str) -> dict[str, str]:
    """What they must be instead. A partial that retention takes is only learned again."""
    needed = {"model": _KEEPS_ALL, "updates": {"cleanup.policy": "delete"}}.get(role, {})
    wrong = {key: value for key, value in needed.items() if settings.get(key, value) != value}
    is_small = int(settings.get("max.message.bytes", 1 << 20)) < _SMALLEST_MESSAGE_LIMIT
    return wrong | _ONE_MEGABYTE if is_small else wrong


def _replication_risks(settings: Mapping[str, str], topic: str, brokers: int) -> Iterator[str]:
    replicas, wanted = int(settings["replication.factor"]), min(brokers, MAX_REPLICAS)
    risk = "a broker's failure can lose the model or its latest commits"
    if replicas < wanted:
        yield f"{topic} has replication.factor={replicas}, so {risk}; raise it to {wanted}"
    elif replicas >= MAX_REPLICAS and settings.get("min.insync.replicas") == "1":
        yield f"{topic} has min.insync.replicas=1, so {risk}; set it to 2"
    if settings.get("unclean.leader.election.enable") == "true":
        yield f"{topic} has unclean.leader.election.enable=true, so {risk}; set it to false"
