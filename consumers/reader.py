"""Reads a pipeline's model and lag from outside."""

from streamgrad.config import Config
from streamgrad.errors import ModelError
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.model.state import ModelState
from streamgrad.monitoring.status import lags
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.records import Partition


class PipelineReader:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.cluster = Cluster(config.kafka_properties())
        self._topic, self._group = f"{config.name}.model", f"{config.name}.readers"
        self._log = KafkaLog(self.cluster, self._topic, self._group)
        self._follower = ModelFollower(self._log)

    def model(self) -> ModelState | None:
        """The latest version, if a reducer has ever run."""
        if self._follower.state or self.cluster.describe([self._topic]):
            self._follower.catch_up()
        return self._follower.state

    def require_model(self) -> ModelState:
        if (model := self.model()) is None:
            raise ModelError(f'"{self.config.name}" has no model yet; `streamgrad run` makes one')
        return model

    def lags(self, model: ModelState | None) -> dict[Partition, int]:
        partitions = self.cluster.partitions(self.config.require_source().topics)
        return lags(
            model, self.cluster.first_offsets(partitions), self.cluster.end_offsets(partitions)
        )

    def close(self) -> None:
        self._log.close()
