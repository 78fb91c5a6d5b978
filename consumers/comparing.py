"""Compares running pipelines, on events that none of their served versions has learned."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing

import numpy as np

from streamgrad.config import Config
from streamgrad.consumers.reader import no_model
from streamgrad.errors import ConfigError, Unavailable, listed
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.topic_stream import HeldEvents
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.reports.comparison import Comparison
from streamgrad.serving.served_model import ServedModel

_ROUND_EVENTS = 50_000  # at most; the served versions stay as they are for a round
_WINDOW_EVENTS = 50_000  # at most, that are read before a round so that windows miss none
_ROUND_S = 0.5

Offsets = dict[Partition, int]


class PipelineComparison:
    def __init__(self, configs: Sequence[Config], stops_at_end: bool) -> None:
        if len({config.name for config in configs}) < len(configs):
            raise ConfigError("two configs have one name; a challenger needs its own")
        self._config, self._cluster = configs[0], Cluster(configs[0].kafka_properties())
        self._topics = self._config.require_source().topics
        self._scored_to: Offsets = {}
        with ExitStack() as logs:
            self._served = {config.name: self._follow(config, logs) for config in configs}
            self._models = self._latest()
            self.comparison = Comparison({n: model.spec for n, model in self._models.items()})
            self._last = self._ends() if stops_at_end else None
            self._logs = logs.pop_all()
        self.has_ended = False

    def close(self) -> None:
        self._logs.close()

    def step(self) -> None:
        """The versions are taken first, so that events which come meanwhile are new to all."""
        if self._last is None:
            time.sleep(_ROUND_S)
        ends = self._last or self._ends()
        firsts, share = self._cluster.first_offsets(ends), max(_ROUND_EVENTS // len(ends), 1)
        frontiers = [model.head.frontier() for model in self._models.values()]
        fresh, read = {}, {}
        for partition, end in ends.items():
            reached = [frontier.get(partition, 0) for frontier in frontiers]
            start = max(firsts[partition], self._scored_to.get(partition, 0), *reached)
            fresh[partition] = range(start, min(start + share, end))
            lead = min(start - min(reached), _WINDOW_EVENTS // len(ends)) * self._counts_windows
            if fresh[partition]:
                read[partition] = range(max(start - lead, firsts[partition]), fresh[partition].stop)
        if read:
            events = HeldEvents(self._config, self._cluster, read)
            starts = np.array([fresh[partition].start for partition in read])
            self.comparison.add_stream(
                self._models, events, events.offsets >= starts[events.owners]
            )
            self._scored_to |= {partition: span.stop for partition, span in read.items()}
        self.has_ended = self._last is not None and not read
        if self._last is None:
            self._models = self._latest()

    @property
    def _counts_windows(self) -> bool:
        """With a join, events bring the values that they were scored by."""
        return not self._config.join and any(m.spec.windows for m in self._models.values())

    def _ends(self) -> Offsets:
        return dict(self._cluster.end_offsets(self._cluster.partitions(self._topics)))

    def _follow(self, config: Config, logs: ExitStack) -> ServedModel:
        if set(theirs := config.require_source().topics) != set(self._topics):
            raise ConfigError(
                f'"{config.name}" reads {listed(theirs)}, and "{self._config.name}" reads '
                f"{listed(self._topics)}; a challenger must read the same events"
            )
        names = config.names
        if not self._cluster.describe([names.model_topic]):
            raise no_model(config)
        log = KafkaLog(self._cluster, names.model_topic, names.readers_group)
        served = ServedModel(logs.enter_context(closing(log)))
        served.catch_up()
        if served.state is None:
            raise no_model(config)
        return served

    def _latest(self) -> dict[str, ModelState]:
        ids = {topic: id_ for topic, (id_, _) in self._cluster.describe(self._topics).items()}
        models = {}
        for name, served in self._served.items():
            served.catch_up()
            if served.state is None or not ids.items() <= served.state.head.topic_ids.items():
                self._scored_to = {}
                raise Unavailable(f'"{name}" has yet to take up a topic that was made anew')
            models[name] = served.state
        return models
