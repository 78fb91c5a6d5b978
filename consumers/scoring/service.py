"""A member of the scorers' group. Predictions, rejects and offsets go in one transaction."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np
from confluent_kafka import KafkaException, Message, TopicPartition
from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.consumers.reader import no_model
from streamgrad.consumers.runtime.service import patiently, step_until
from streamgrad.consumers.scoring.health import ScoringHealth
from streamgrad.consumers.scoring.predictions import Predictions
from streamgrad.errors import ConfigError, DataError, Unavailable
from streamgrad.kafka.cluster import REQUEST_TIMEOUT_S, Cluster, kafka_errors
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.own_topics import ensure_pipeline_topics
from streamgrad.kafka.source import KafkaMember
from streamgrad.kafka.transactions import transactional_producer
from streamgrad.model.encoding import to_avro
from streamgrad.model.origins import require_config
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Batch
from streamgrad.serving.served_model import ServedModel

_POLL_S = 0.01
_COMMIT_EVERY_S, _BEHIND_COMMIT_EVERY_S = 0.04, 0.5
_BEHIND_MS = 1000  # events that are older wait for a larger transaction
_PROBE_EVERY_S = 2.0


class Scorer:
    def __init__(
        self,
        config: Config,
        cluster: Cluster,
        topics: tuple[str, str],
        predictions: Predictions,
        health: ScoringHealth,
    ) -> None:
        """`topics` are the one to read, and the one to write."""
        names, (source, self._output) = config.names, topics
        self._config, self._cluster, self._health = config, cluster, health
        self._group, self._predictions = f"{config.name}.scorers.{self._output}", predictions
        reading = replace(
            config,
            source=replace(config.require_source(), topic=source),
            label=replace(config.label, time=None),
            join=None,
        )
        self._member = KafkaMember(cluster, reading, self._group, predictions.request)
        self._log = KafkaLog(cluster, names.model_topic, names.readers_group)
        self._served = ServedModel(self._log)
        self._producer: Any = None
        self._generation: int | None = None
        self._offsets: dict[Partition, int] = {}
        self._committed: dict[Partition, int] = {}
        self._counts: Counter[str] = Counter()  # of the open transaction
        self._began_s: float | None = None

    def step(self) -> None:
        """After any failure the work starts again from what was committed."""
        self._health.stepped_s = time.monotonic()
        try:
            with kafka_errors("to score"):
                self._step()
        except Unavailable:
            self._abort()
            raise

    def has_reached(self, ends: dict[Partition, int]) -> bool:
        """Whether the group as a whole has."""
        left = [p for p, end in ends.items() if self._committed.get(p, 0) < end]
        if not left or self._generation is None or set(left) & set(self._member.assignment):
            return not left
        with suppress(Unavailable):
            return all(at >= ends[p] for p, at in self._member.committed(left).items())
        return False

    def close(self) -> None:
        with suppress(KafkaException):
            self._commit()
        self._abort()
        self._member.close()
        self._log.close()

    def _step(self) -> None:
        model = self._current_model()
        if self._generation != self._member.generation:
            self._start()
        self._member.decode_for(model.spec)
        batch = self._member.poll(_POLL_S)
        if self._generation != self._member.generation:
            return
        if len(batch):
            self._write(model, batch)
        for partition, start in batch.starts.items():
            self._counts["lost"] += start - self._offsets[partition]
        for partition, offset in (*batch.starts.items(), *batch.ends.items()):
            self._offsets[partition] = max(self._offsets[partition], offset)
        is_behind = len(batch) and 1000 * time.time() - (batch.reached_ms or 0) > _BEHIND_MS
        every_s = _BEHIND_COMMIT_EVERY_S if is_behind else _COMMIT_EVERY_S
        if self._began_s is None or time.monotonic() - self._began_s >= every_s:
            self._commit()

    def _current_model(self) -> ModelState:
        health = self._health
        if health.version is None or time.monotonic() - health.heard_s > _PROBE_EVERY_S:
            self._served.catch_up()
            ends = self._cluster.end_offsets(self._committed) if self._committed else {}
            health.lags = {p: max(end - self._committed[p], 0) for p, end in ends.items()}
            health.heard_s = time.monotonic()
        self._served.poll(0)
        if (model := self._served.state) is None:
            raise Unavailable(str(no_model(self._config)))
        if health.version is None:
            require_config(self._config, model)
        health.version = model.head.version
        return model

    def _start(self) -> None:
        self._abort()
        generation, assignment = self._member.generation, self._member.assignment
        self._committed = {}
        if assignment:
            self._output_partitions = len(self._cluster.partitions([self._output]))
            own_id = f"{self._group}.{assignment[0].topic}.{assignment[0].number}"
            self._producer = transactional_producer(self._cluster, own_id)
            firsts = self._cluster.first_offsets(assignment)
            found = self._member.committed(assignment)
            self._committed = {p: at if at >= 0 else firsts[p] for p, at in found.items()}
        self._offsets = dict(self._committed)
        self._member.read_from(self._offsets)
        self._generation = generation

    def _begin(self) -> None:
        if self._began_s is None:
            self._producer.begin_transaction()
            self._began_s = time.monotonic()

    def _write(self, model: ModelState, batch: Batch) -> None:
        assignment = self._member.assignment
        events, values, rejects = self._predictions.of(model, batch, assignment)
        self._counts.update(scored=len(events), rejected=len(rejects))
        self._counts["skipped"] += len(batch) - len(events) - len(rejects)
        done, most = (
            self._health.counts + self._counts,
            self._config.require_source().stop_after_rejects,
        )
        if rejects and not done["scored"] and 0 < most <= done["rejected"]:
            self._abort()
            raise DataError(
                f"the first {done['rejected']:,} events were rejected: {rejects[0].message}\n"
                "Fix the config, or set source.stop_after_rejects = 0 to pass over them."
            )
        self._begin()
        messages = (
            batch.messages if len(events) == len(batch) else [batch.messages[at] for at in events]
        )
        places = np.array([p.number % self._output_partitions for p in assignment])[
            batch.owners[events]
        ]
        self._produce(self._output, values, list(map(Message.key, messages)), places.tolist())
        keys = [reject.key for reject in rejects]
        self._produce(
            self._config.names.rejects_topic, list(map(to_avro, rejects)), keys, [-1] * len(keys)
        )
        for owner in np.unique(batch.owners).tolist():
            self._offsets[assignment[owner]] = int(batch.offsets[batch.owners == owner][-1]) + 1

    def _produce(
        self, topic: str, values: list[bytes], keys: Sequence[Any], places: list[int]
    ) -> None:
        produce = self._producer.produce
        for value, key, place in zip(values, keys, places, strict=True):
            try:
                produce(topic, value, key, place)
            except BufferError:
                self._producer.flush()
                produce(topic, value, key, place)

    def _commit(self) -> None:
        if self._offsets == self._committed or self._generation != self._member.generation:
            return
        self._begin()
        offsets = [TopicPartition(*partition, at) for partition, at in self._offsets.items()]
        self._producer.send_offsets_to_transaction(
            offsets, self._member.membership(), REQUEST_TIMEOUT_S
        )
        self._producer.commit_transaction(REQUEST_TIMEOUT_S)
        self._health.counts.update(self._counts)
        self._committed, self._counts, self._began_s = dict(self._offsets), Counter(), None

    def _abort(self) -> None:
        if self._began_s is not None:
            with suppress(KafkaException):  # else the next producer or the timeout ends it
                self._producer.abort_transaction(REQUEST_TIMEOUT_S)
        self._producer = self._began_s = self._generation = None
        self._counts = Counter()


def run_scorer(
    config: Config,
    topics: tuple[str, str],
    kept: Sequence[str],
    should_stop: Callable[[], bool],
    metrics: tuple[str, int] | None,
    until_end: bool,
) -> Counter[str]:
    source, output = topics
    if output in (source, *config.learned_topics, *config.names):
        raise ConfigError(f"--to {output} is a topic that streamgrad reads; choose another")
    predictions, health = Predictions(kept), ScoringHealth(config.name)
    cluster = Cluster(config.kafka_properties())
    partitions = patiently(lambda: cluster.partitions([source]))
    if until_end and not cluster.describe([config.names.model_topic]):
        raise no_model(config)
    patiently(lambda: ensure_pipeline_topics(cluster, config.names, warns=False))
    patiently(lambda: cluster.ensure_topic(output, len(partitions), {}))
    if metrics:
        from streamgrad.monitoring.http import serve_endpoints

        serve_endpoints(health, metrics, health.why_unhealthy, health.why_unready)
    firsts = patiently(lambda: cluster.first_offsets(partitions))
    ends = {
        p: end
        for p, end in patiently(lambda: cluster.end_offsets(firsts)).items()
        if end > firsts[p]
    }
    with closing(Scorer(config, cluster, topics, predictions, health)) as scorer:
        step_until(lambda: should_stop() or (until_end and scorer.has_reached(ends)), scorer.step)
    return health.counts
