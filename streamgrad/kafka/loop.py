"""The *loop* of a source topic: the decisions and outcomes that fill it, and who joins them.

A source topic has one, whatever the pipelines that read it are called. It is noted in a topic.
"""

import logging
from contextlib import closing, suppress

import msgspec
from msgspec.structs import replace

from streamgrad.config import Config, Join
from streamgrad.config.model import LABEL_KINDS
from streamgrad.errors import BrokerError, ConfigError, Unavailable
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster
from streamgrad.kafka.logs import KafkaLog

log = logging.getLogger(__name__)

_OUTAGE_MS = 7 * 86_400_000  # that new topics outlast, besides the window


class Loop(msgspec.Struct, frozen=True):
    owner: str  # a pipeline's name
    group: str
    decisions: str
    outcomes: str
    labelling: str  # the settings that shape its examples
    replaces: int = -1  # the offset of the record before; of two that name one, the first counts


def settle_loop(
    cluster: Cluster, config: Config, takes_over: bool = False
) -> tuple[Config, str | None]:
    """The config with the loop's names. And its owner, if that labels examples otherwise."""
    if (join := config.join) is None:
        return config, None
    source = config.require_source().topics[0]
    try:
        cluster.ensure_topic(topic := f"{source}.join", 1, {"retention.ms": "-1"})
        with closing(KafkaLog(cluster, topic, config.names.readers_group)) as notes:
            loop = _claim(notes, config, join, takes_over)
    except BrokerError as error:
        log.warning("Cannot make sure that only one join fills %s: %s", source, error)
        return config, None
    if _wanted(config, join, loop).decisions != loop.decisions or join.outcomes not in (
        None,
        loop.outcomes,
    ):
        raise ConfigError(
            f'"{loop.owner}" fills {source} from {loop.decisions} and {loop.outcomes}; drop '
            "join.decisions and join.outcomes, or start `streamgrad join --take-over`"
        )
    join = replace(join, group=loop.group, decisions=loop.decisions, outcomes=loop.outcomes)
    return replace(config, join=join), None if loop.labelling == _labelling(config) else loop.owner


def _claim(notes: KafkaLog, config: Config, join: Join, takes_over: bool) -> Loop:
    while True:
        offset, loop = _current(notes)
        wanted = _wanted(config, join, loop)
        if loop and (loop == wanted or not (takes_over or loop.owner == config.name)):
            return loop
        notes.append([msgspec.json.encode(replace(wanted, replaces=offset))])


def _wanted(config: Config, join: Join, loop: Loop | None) -> Loop:
    usual = loop or Loop("", config.names.joiners_group, *config.names.loop_topics, "")
    return replace(
        usual,
        owner=config.name,
        group=join.group or usual.group,
        decisions=join.decisions or usual.decisions,
        outcomes=join.outcomes or usual.outcomes,
        labelling=_labelling(config),
    )


def _labelling(config: Config) -> str:
    join, label = config.join, config.label
    shaping = join and (join.waits_ms, join.item, join.negatives_kept)
    kind = LABEL_KINDS[config.model.loss] == "binary"
    return msgspec.json.encode(
        [shaping, label.field, label.positive, label.negative, label.weight, kind]
    ).decode()


def _current(notes: KafkaLog) -> tuple[int, Loop | None]:
    (position, end), at, loop = notes.bounds(), -1, None
    if position < end:
        notes.seek(position)
    while position < end:
        if not (records := notes.read(REQUEST_TIMEOUT_S)):
            raise Unavailable("Kafka does not say which join fills the source topic")
        for offset, record in records:
            position = offset + 1
            with suppress(msgspec.DecodeError):
                if (found := msgspec.json.decode(record, type=Loop)).replaces == at or not loop:
                    at, loop = offset, found
    return at, loop


def ensure_loop_topics(cluster: Cluster, config: Config) -> int:
    """Make what is missing of the topics, and give the number of partitions that they have."""
    topics, join = config.names.loop_topics, config.join or Join(window_s=1)
    existing = [count for _, count in cluster.describe(topics).values()]
    wanted = existing[0] if existing else join.partitions
    for topic in topics:
        cluster.ensure_topic(topic, wanted, {"retention.ms": str(_retention_ms(join))})
    if config.logs_sightings:
        cluster.ensure_topic(config.names.seen_topic, wanted, {})
    decisions, outcomes = (len(cluster.partitions([topic])) for topic in topics)
    if decisions != outcomes:
        raise BrokerError(
            f"{topics[0]} has {decisions} partitions and {topics[1]} has {outcomes}, so an outcome "
            "would not meet its decision. Give both topics the same number."
        )
    return decisions


def require_retention(cluster: Cluster, topics: tuple[str, str], join: Join) -> None:
    """Decisions and outcomes wait in Kafka until their window has closed."""
    for topic in topics:
        try:
            kept_ms = int(cluster.settings(topic).get("retention.ms", -1))
        except BrokerError as error:
            log.warning("Cannot check that %s keeps its records for the window: %s", topic, error)
            continue
        if 0 <= kept_ms < 1000 * (1.1 * join.window_s + 2 * join.grace_s):
            raise BrokerError(
                f"{topic} has retention.ms={kept_ms}, so its records would be deleted before "
                f"their window closes; set retention.ms={_retention_ms(join)}"
            )


def _retention_ms(join: Join) -> int:
    return round(1000 * join.window_s) + _OUTAGE_MS
