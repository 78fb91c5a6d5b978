"""Samples of the source topics, for `init` and `export`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamgrad.codecs.formats import topic_decoder
from streamgrad.config import Config, Source
from streamgrad.config.names import KafkaNames
from streamgrad.config.section import expand_variables
from streamgrad.events.cells import Cells
from streamgrad.features.spec import Spec
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.topics import headers_of, latest_messages

_SAMPLED_EVENTS = 10_000


def latest_events(config: Config, cluster: Cluster, spec: Spec, count: int) -> Cells:
    group, topics = config.names.readers_group, config.require_source().topics
    messages = latest_messages(cluster, group, topics, count)
    payloads = [message.value() for message in messages]
    decoder = topic_decoder(config.require_source(), replace(spec.request(), optional=spec.fields))
    return decoder.decode(payloads, headers_of(messages))


def sample_topics(
    name: str, kafka: Mapping[str, str], given: Source
) -> tuple[Source, list[dict[str, Any]], Any]:
    """For `init`: the [source] table that reads the latest events, those events, and its schema."""
    from streamgrad.autoconfig.topic_sample import read_sample

    schema = given.avro_schema() if given.schema else None
    cluster = Cluster({key: expand_variables(text, f"-X {key}") for key, text in kafka.items()})
    messages = latest_messages(
        cluster, KafkaNames.of(name).readers_group, given.topics, _SAMPLED_EVENTS
    )
    messages.sort(key=lambda message: (message.timestamp()[1], message.offset()))
    source, events = read_sample([(m.value(), m.headers()) for m in messages], given)
    return source, events, schema if source.schema else None
