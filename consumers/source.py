"""The config's source topics, as decoded events."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from streamgrad.codecs.decoding import topic_decoder
from streamgrad.codecs.payloads import Decoder
from streamgrad.config import Config, Source
from streamgrad.config.section import expand_variables
from streamgrad.events.cells import Cells
from streamgrad.features.spec import Spec
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.source import KafkaSource, SourceDecoder
from streamgrad.kafka.topics import latest_messages
from streamgrad.protocol import ports
from streamgrad.protocol.staging import WithoutRepeats

_SAMPLED_EVENTS = 10_000


def source_decoder(config: Config, spec: Spec | None = None) -> Decoder:
    """Raises ConfigError if the events cannot hold the config's fields."""
    spec = spec or Spec.of(config)
    return topic_decoder(config, spec.tree(), spec.optional_fields())


@contextmanager
def open_source(config: Config, cluster: Cluster) -> Iterator[ports.GroupMember]:
    """A member of the workers' group."""
    group, topics = f"{config.name}.workers", config.require_source().topics
    decoder = SourceDecoder(Spec.of(config), partial(source_decoder, config))
    with closing(KafkaSource(cluster, group, topics, decoder)) as source:
        if config.label.id is None:
            yield source
        else:
            yield WithoutRepeats(source, cluster.first_offsets, decoder)


def latest_events(config: Config, cluster: Cluster, spec: Spec, count: int) -> Cells:
    group, topics = f"{config.name}.readers", config.require_source().topics
    messages = latest_messages(cluster, group, topics, count)
    payloads = [message.value() for message in messages]
    decoder = topic_decoder(config, spec.tree(), optional=spec.fields)
    return decoder.decode(payloads, lambda event: messages[event].headers())


def sample_topics(
    name: str, kafka: Mapping[str, str], given: Source
) -> tuple[Source, list[dict[str, Any]], Any]:
    """For `init`: the [source] table that reads the latest events, those events, and its schema."""
    from streamgrad.autoconfig.topic_sample import read_sample

    schema = given.avro_schema() if given.schema else None
    cluster = Cluster({key: expand_variables(text, f"-X {key}") for key, text in kafka.items()})
    messages = latest_messages(cluster, f"{name}.readers", given.topics, _SAMPLED_EVENTS)
    messages.sort(key=lambda message: (message.timestamp()[1], message.offset()))
    source, events = read_sample([(m.value(), m.headers()) for m in messages], given, schema)
    return source, events, schema if source.schema else None
