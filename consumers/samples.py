"""Samples of the source topics, for `init` and `export`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamgrad.config import Config, Source
from streamgrad.config.names import KafkaNames
from streamgrad.config.section import expand_variables
from streamgrad.events.cells import Cells
from streamgrad.features.stages import Stages
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.decoding import MessageDecoder
from streamgrad.kafka.topics import latest_messages
from streamgrad.model.state import ModelState

_SAMPLED_EVENTS = 10_000


def latest_events(config: Config, cluster: Cluster, model: ModelState, count: int) -> Cells:
    """As the model would score them."""
    group, source, spec = config.names.readers_group, config.require_source(), model.spec
    messages = latest_messages(cluster, group, source.topics, count)
    decoder = MessageDecoder(source, replace(spec.request(), optional=spec.fields))
    cells = decoder.decode([message.value() for message in messages], messages)
    return Stages(spec, False, windows=model.windows).apply(cells)


def sample_topics(
    name: str, kafka: Mapping[str, str], given: Source
) -> tuple[Source, list[dict[str, Any]], Any]:
    """For `init`: the [source] table that reads the latest events, those events, and its schema."""
    from streamgrad.autoconfig.topic_sample import read_sample

    schema = given.avro_schema() if given.schema and given.format == "avro" else None
    cluster = Cluster({key: expand_variables(text, f"-X {key}") for key, text in kafka.items()})
    messages = latest_messages(
        cluster, KafkaNames.of(name).readers_group, given.topics, _SAMPLED_EVENTS
    )
    messages.sort(key=lambda message: (message.timestamp()[1], message.offset()))
    source, events = read_sample([(m.value(), m.headers()) for m in messages], given)
    return source, events, schema if source.schema else None
