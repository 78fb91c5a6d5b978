"""Clients for the configured cluster, and what we ask of it besides reading and writing."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
)

from streamgrad.errors import BrokerError, ConfigError, Unavailable, near_match
from streamgrad.kafka.creation import create_topic
from streamgrad.kafka.settings import ClientSettings
from streamgrad.model.records import Partition

CONNECT_TIMEOUT_S = 4.0
REQUEST_TIMEOUT_S = 10.0

_FINAL_ERRORS = (
    "AUTHORIZATION", "AUTHENTICATION", "TOO_LARGE", "POLICY", "INVALID_RE", "INVALID_CONFIG",
    "INVALID_SESSION", "INVALID_PARTITIONS", "TOPIC_EXCEPTION", "UNSUPPORTED", "INCONSISTENT_GROUP",
    "FENCED_INSTANCE",
)  # fmt: skip

Client = TypeVar("Client")


class Unreachable(BrokerError):
    """No broker let us in. The config may be wrong, or Kafka may be down."""


def translate(error: KafkaError, doing: str) -> Exception:
    """An error that either says what to fix, or that trying again may help."""
    if "AUTHORIZATION" in error.name():
        return BrokerError(
            f"Kafka refused {doing}: an ACL is missing; docs/guides/clusters.md lists them"
        )
    if any(part in error.name() for part in _FINAL_ERRORS):
        return BrokerError(f"Kafka refused {doing}: {error.str()}")
    return Unavailable(f"Kafka failed {doing}: {error.str()}")


def raise_if_final(error: KafkaError | None, doing: str) -> None:
    """For an error that a poll brings: the client goes on trying whatever may yet work."""
    if error and isinstance(fault := translate(error, doing), BrokerError):
        raise fault


@contextmanager
def kafka_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise translate(error.args[0], doing) from None


def assign_paused(consumer: Consumer, added: list[TopicPartition]) -> None:
    """Take partitions in a rebalance, and read nothing of them yet."""
    for partition in added:
        partition.offset = 0  # or the client would look for group offsets, which we do not go by
    try:
        consumer.incremental_assign(added)
    except KafkaException:  # the group's protocol is eager
        consumer.assign(added)
    consumer.pause(added)


class Cluster:
    def __init__(self, properties: Mapping[str, Any]) -> None:
        """Connect, or say within seconds why that fails."""
        self._settings = ClientSettings(properties)
        self._last_error = "no answer"
        self._admin = _client(AdminClient, self._settings.admin() | {"error_cb": self._note_error})
        try:
            self.brokers = len(self.admin.list_topics(timeout=CONNECT_TIMEOUT_S).brokers)
        except KafkaException:
            self.admin.poll(0)
            raise Unreachable(
                f"cannot reach Kafka at {properties['bootstrap.servers']} ({self._last_error})\n"
                "Check the [kafka] table, or start a local node with `streamgrad broker`."
            ) from None

    @property
    def admin(self) -> AdminClient:
        self._admin.poll(0)  # which renews a token that is running out
        return self._admin

    def producer(self, **defaults: Any) -> Producer:
        return _client(Producer, self._settings.producer(defaults))

    def consumer(self, group: str, **defaults: Any) -> Consumer:
        return _client(Consumer, self._settings.consumer(group, defaults))

    def describe(self, topics: Iterable[str]) -> dict[str, tuple[str, int]]:
        """The id and the number of partitions of each of these topics that exists."""
        asked = self.admin.describe_topics(
            TopicCollection(list(topics)), request_timeout=REQUEST_TIMEOUT_S
        )
        found = {}
        for topic, answer in asked.items():
            try:
                found[topic] = str(answer.result().topic_id), len(answer.result().partitions)
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise translate(error.args[0], f"to describe {topic}") from None
        return found

    def partitions(self, topics: Iterable[str]) -> list[Partition]:
        described = self.describe(topics := list(topics))
        for topic in topics:
            if topic not in described:
                with kafka_errors("to list topics"):
                    known = self.admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics
                hint = near_match(topic, known)
                raise BrokerError(
                    f'Kafka has no topic "{topic}"{hint or "; create it, as `produce` does"}'
                )
        return [Partition(t, number) for t in topics for number in range(described[t][1])]

    def ensure_topic(self, topic: str, partitions: int, settings: Mapping[str, str]) -> bool:
        """Create a topic, safely replicated, unless it exists; say whether it did not."""
        if self.describe([topic]):
            return False
        with kafka_errors(f"to create {topic}"):
            create_topic(self.admin, topic, partitions, settings, REQUEST_TIMEOUT_S)
        self._await_leaders(topic)
        return True

    def settings(self, topic: str) -> dict[str, str]:
        """A topic's settings, its own or the broker's, and its `replication.factor`."""
        with kafka_errors(f"to tell the settings of {topic}"):
            resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
            asked = self.admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_S)
            settings = {key: entry.value for key, entry in asked[resource].result().items()}
            partitions = self.admin.list_topics(topic, REQUEST_TIMEOUT_S).topics[topic].partitions
        replicas = min((len(partition.replicas) for partition in partitions.values()), default=0)
        return settings | {"replication.factor": str(replicas)}

    def offsets_at(self, partitions: Iterable[Partition], time_ms: int) -> dict[Partition, int]:
        """The first events from that time on, or where a partition ends if it has none."""
        ends = self.end_offsets(partitions)  # first, so that an event that comes now is not missed
        found = self._offsets(ends, OffsetSpec.for_timestamp(time_ms), lowest=-1)
        return {p: offset if offset >= 0 else ends[p] for p, offset in found.items()}

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())  # type: ignore[no-untyped-call]

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """Where committed events end."""
        return self._offsets(partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def _offsets(
        self, partitions: Iterable[Partition], which: Any, lowest: int = 0
    ) -> dict[Partition, int]:
        wanted = {TopicPartition(*partition): which for partition in partitions}

        def ask() -> dict[Partition, int]:
            with kafka_errors("to list offsets"):
                asked = self.admin.list_offsets(
                    wanted,
                    isolation_level=IsolationLevel.READ_COMMITTED,
                    request_timeout=REQUEST_TIMEOUT_S,
                )
                found = {
                    Partition(p.topic, p.partition): a.result().offset for p, a in asked.items()
                }
            # Never pass on a negative offset: to a trim, -1 means "everything".
            if unknown := [partition for partition, offset in found.items() if offset < lowest]:
                raise Unavailable(f"Kafka does not tell the offsets of {min(unknown)}")
            return found

        try:
            return ask()
        except Unavailable:
            # Left alone, the client goes on asking with the leader and epoch that it has cached.
            with kafka_errors("to list offsets"):
                for topic in {partition.topic for partition in wanted}:
                    self.admin.list_topics(topic, CONNECT_TIMEOUT_S)
            return ask()

    def _await_leaders(self, topic: str) -> None:
        """A client that asks too early remembers for a long time that the topic is unknown."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_S
        while time.monotonic() < deadline:
            with kafka_errors(f"to describe {topic}"):
                known = self.admin.list_topics(topic, REQUEST_TIMEOUT_S).topics[topic].partitions
            if known and all(partition.leader >= 0 for partition in known.values()):
                with suppress(Unavailable):  # a leader is named a moment before it serves
                    self.first_offsets(Partition(topic, number) for number in known)
                    return
            time.sleep(0.02)
        raise Unavailable(f"the new topic {topic} has no leader yet")

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str().split(": ", 1)[-1].split(" (after ")[0]


def _client(kind: Callable[[dict[str, Any]], Client], settings: dict[str, Any]) -> Client:
    try:
        return kind(settings)
    except KafkaException as error:
        raise ConfigError(f"[kafka]: {error.args[0].str()}") from None
