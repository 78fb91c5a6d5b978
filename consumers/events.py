"""The config's source topics, as decoded events."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from streamgrad.config import Config
from streamgrad.features.spec import Spec
from streamgrad.formats.cells import Cells, Decoder
from streamgrad.formats.decoding import topic_decoder
from streamgrad.formats.paths import FieldTree
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.source import KafkaSource
from streamgrad.kafka.topics import latest_messages
from streamgrad.protocol.ports import Source


def source_decoder(config: Config) -> Decoder:
    """Raises ConfigError if the events cannot hold the config's fields."""
    return topic_decoder(config, FieldTree(Spec.of(config).fields))


@contextmanager
def open_source(config: Config, cluster: Cluster) -> Iterator[Source]:
    """A member of the workers' group."""
    group, topics = f"{config.name}.workers", config.require_source().topics
    with closing(KafkaSource(cluster, group, topics, source_decoder(config))) as source:
        yield source


def latest_events(config: Config, cluster: Cluster, spec: Spec, count: int) -> Cells:
    group, topics = f"{config.name}.readers", config.require_source().topics
    messages = latest_messages(cluster, group, topics, count)
    payloads = [message.value() for message in messages]
    decoder = topic_decoder(config, FieldTree(spec.fields))
    return decoder.decode(payloads, lambda event: messages[event].headers())
