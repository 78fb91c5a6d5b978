"""The metrics that only a worker, or only a reducer, can give."""

from collections.abc import Collection, Iterator

import numpy as np
from prometheus_client.core import Metric, SummaryMetricFamily

from streamgrad.config import Config
from streamgrad.features.layout import Layout
from streamgrad.features.presence import count_missing, no_presence, note_events
from streamgrad.features.spec import Spec
from streamgrad.model.origins import config_in_force
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.monitoring.series import MAX_FIELD_SERIES, counter, gauge
from streamgrad.protocol.ports import Batch, GroupMember
from streamgrad.protocol.reducer import REFUSALS
from streamgrad.protocol.reducer_loop import ReducerLoop
from streamgrad.protocol.worker_loop import WorkerLoop


class WorkerRole:
    name = "worker"

    def __init__(self, config: Config, loop: WorkerLoop, source: GroupMember) -> None:
        self.loop = loop
        self._config, self._source = config, source
        self._sampled: Batch | None = None
        self._sample_for(Spec.of(config))

    def _sample_for(self, spec: Spec) -> None:
        self._spec, self._presence = spec, no_presence(len(spec.fields))
        used = spec.computed.behind([*spec.features.fields, *spec.label.fields])
        self._needed = set(spec.computed.raw(used))
        self._tables = Layout(spec).tables  # its own, since another thread scrapes

    def partitions(self) -> Collection[Partition] | None:
        """Until there is a model no worker joins the group, so each answers for all."""
        return set(self._source.assignment) if self.loop.worker else None

    def metrics(self, model: ModelState | None) -> Iterator[Metric]:
        stats, assigned = self.loop.stats, len(self._source.assignment)
        outcomes = dict.fromkeys(("accepted", "refused", "undelivered"), 0) | dict(stats.outcomes)
        yield counter("worker_partials", "Partials that this worker sent.", outcomes, "outcome")
        yield counter("worker_sent_bytes", "Size of their weight changes.", stats.bytes_sent)
        yield gauge("worker_partitions", "Partitions assigned to this worker.", assigned)
        if model:
            rates = model.family.rates(config_in_force(self._config, model).model, model.tuning)
            yield gauge("learning_rate", "The rate of each kind of feature.", rates, "kind")
        yield from self._missing_values()

    def _missing_values(self) -> Iterator[Metric]:
        spec, batch = (self.loop.worker and self.loop.worker.last_batch) or (self._spec, None)
        if spec != self._spec:
            self._sample_for(spec)
        if batch is not None and batch is not self._sampled:
            note_events(self._tables, batch.cells, np.arange(len(batch)), self._presence)
            self._sampled = batch
        events, missing = count_missing(self._presence)
        # From the end, where the label is.
        counts = [
            (name, n)
            for name, n in zip(self._spec.fields, missing.tolist(), strict=True)
            if name in self._needed
        ]
        by_field = dict(counts[-MAX_FIELD_SERIES:])
        yield counter("inspected_events", "Events searched for missing values.", events)
        yield counter("missing_values", "Inspected events that lack a field.", by_field, "field")


class ReducerRole:
    name = "reducer"

    def __init__(self, loop: ReducerLoop) -> None:
        self.loop = loop

    def partitions(self) -> None:
        return None

    def metrics(self, model: ModelState | None) -> Iterator[Metric]:
        stats = self.loop.stats
        yield gauge("reducer_leader", "1 if it merges, 0 if it stands by.", stats.is_leader)
        outcomes = dict.fromkeys(("accepted", *REFUSALS), 0) | dict(stats.outcomes)
        yield counter("reducer_partials", "Partials accepted, or why not.", outcomes, "outcome")
        meaning = "Time to merge partials and write their commit."
        yield SummaryMetricFamily("streamgrad_merge_seconds", meaning, stats.commits, stats.merge_s)
        if model:
            fill = model.parameters.count_used() / model.parameters.rows
            yield gauge("table_fill_ratio", "The share of the weights that is in use.", fill)
            since = stats.trimmed_at_bytes
            untrimmed = model.head.commit_bytes - since if since else 0
            yield gauge("untrimmed_bytes", "Commits kept since Kafka refused to delete.", untrimmed)
            meaning = "Keys that windows forgot for lack of room."
            yield counter("window_keys_crowded_out", meaning, model.keys_crowded_out)
