"""Reads a pipeline's model and lag from outside."""

import logging
from contextlib import closing

from streamgrad.config import Config
from streamgrad.errors import ModelError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.guard import explain_guard
from streamgrad.protocol.rollback import not_kept, restorable_versions
from streamgrad.reports.status import lags
from streamgrad.serving.served_model import ServedModel

log = logging.getLogger(__name__)


class PipelineReader:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.cluster = Cluster(config.kafka_properties())
        self._topic, self._group = config.names.model_topic, config.names.readers_group
        self._log = KafkaLog(self.cluster, self._topic, self._group)
        self._follower = ModelFollower(self._log)

    def model(self) -> ModelState | None:
        """The latest version, if a reducer has ever run."""
        if self._follower.state or self.cluster.describe([self._topic]):
            self._follower.catch_up()
        return self._follower.state

    def require_model(self) -> ModelState:
        if (model := self.model()) is None:
            raise no_model(self.config)
        return model

    def served_model(self) -> ModelState:
        """The latest version, or the last good one while the guard holds."""
        if not self.cluster.describe([self._topic]):
            raise no_model(self.config)
        with closing(KafkaLog(self.cluster, self._topic, self._group)) as model_log:
            served = ServedModel(model_log)
            served.catch_up()
        if served.state is None or served.latest_head is None:
            raise no_model(self.config)
        if served.latest_head.held_reason:
            log.warning("%s", explain_guard(served.latest_head))
        return served.state

    def kept_model(self, version: int | None) -> ModelState:
        """One that `rollback` lists, or with None the latest."""
        model = self.require_model()
        if version is None:
            return model
        kept = restorable_versions(model.head)
        if not (found := version in kept and self._follower.load_version(version)):
            raise not_kept(model.head, version)
        return found.state

    def lags(self, model: ModelState | None) -> dict[Partition, int]:
        topics = self.config.learned_topics
        partitions = self.cluster.partitions(topics)
        firsts, ends = self.cluster.first_offsets(partitions), self.cluster.end_offsets(partitions)
        # The frontier says nothing of a topic that was made anew.
        ids = model.head.topic_ids if model else {}
        new = {t for t, (id_, _) in self.cluster.describe(topics).items() if ids.get(t) != id_}
        return lags(model, firsts, ends) | {
            p: lag for p, lag in lags(None, firsts, ends).items() if p.topic in new
        }

    def close(self) -> None:
        self._log.close()


def no_model(config: Config) -> ModelError:
    return ModelError(f'"{config.name}" has no model yet; `streamgrad run` makes one')
