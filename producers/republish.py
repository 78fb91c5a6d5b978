"""Publishes rejected events to their source topics again."""

from collections.abc import Sequence

from confluent_kafka import Message

from streamgrad.codecs.wire import REPUBLISHED_HEADER
from streamgrad.config import Config
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.records import Reject
from streamgrad.producers.publisher import Publisher


class Republisher:
    def __init__(self, config: Config, cluster: Cluster) -> None:
        self._config, self._cluster = config, cluster
        self._publishers: dict[str, Publisher] = {}
        self.counts = {"republished": 0, "without_key": 0, "left": 0}

    def publish(self, rejects: Sequence[Reject], originals: Sequence[Message | None]) -> None:
        """Return once all are durable. One whose original is gone has only its stored payload."""
        for reject, original in zip(rejects, originals, strict=True):
            is_ours = reject.topic in self._config.require_source().topics
            if not is_ours or (original is None and reject.truncated):
                self.counts["left"] += 1
                continue
            if reject.topic not in self._publishers:
                self._publishers[reject.topic] = Publisher(
                    self._config, self._cluster, topic=reject.topic
                )
            publisher = self._publishers[reject.topic]
            value, key, headers = reject.payload, None, []
            if original is not None:
                value, key = original.value() or b"", original.key()
                headers = list(original.headers() or ())
            if REPUBLISHED_HEADER not in dict(headers):  # type: ignore[arg-type]
                headers.append((REPUBLISHED_HEADER, f"{reject.partition}:{reject.offset}".encode()))
            partition = reject.partition % publisher.partitions
            publisher.publish([value], [key], partitions=[partition], headers=[headers])
            self.counts["republished"] += 1
            self.counts["without_key"] += original is None
        for publisher in self._publishers.values():
            publisher.confirm()
