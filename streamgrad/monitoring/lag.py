"""Where the source's partitions end, and for how long their events have waited."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from streamgrad.config import Config
from streamgrad.errors import StreamgradError, Unavailable
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.records import Partition

log = logging.getLogger(__name__)

_PATIENCE_S = 1.0
_MAX_SIGHTINGS = 512  # of one partition's end

# The partitions that a service answers for, or None for all.
OwnPartitions = Callable[[], Collection[Partition] | None]


class Bounds(NamedTuple):
    firsts: Mapping[Partition, int]
    ends: Mapping[Partition, int]
    seen_s: float


class BrokerProbe:
    """Asks Kafka on a thread of its own, so that a broker that is down holds up no answer."""

    def __init__(self, config: Config, cluster: Cluster, partitions: OwnPartitions) -> None:
        self.model_log_end: int | None = None  # when Kafka first answered
        self._config = config
        self._cluster = cluster
        self._partitions = partitions
        self._bounds: Bounds | None = None
        self._lock = threading.Lock()
        self._asking = threading.Thread()

    def bounds(self) -> Bounds | None:
        """Kafka's answer, or its last one if it is slow; None once a request has failed."""
        with self._lock:
            if not self._asking.is_alive():
                self._asking = threading.Thread(target=self._ask, daemon=True)
                self._asking.start()
            asking = self._asking
        asking.join(_PATIENCE_S)
        return self._bounds

    def _ask(self) -> None:
        cluster, model_log = self._cluster, Partition(self._config.names.model_topic, 0)
        try:
            if (ours := self._partitions()) is None:
                ours = cluster.partitions(self._config.learned_topics)
            # With the model log, even a worker that has no partition hears from Kafka.
            firsts = cluster.first_offsets([model_log, *ours])
            ends = cluster.end_offsets([model_log, *ours])
        except (StreamgradError, Unavailable) as error:
            if self._bounds:
                log.warning("Lag is unknown for now: %s", error)
            self._bounds = None
            return
        end = ends.pop(model_log)
        if self.model_log_end is None:
            self.model_log_end = end
        self._bounds = Bounds(firsts, ends, time.monotonic())


class Waits:
    """Times events from when they were first seen, since their timestamps may be of any age."""

    def __init__(self) -> None:
        self._sightings: dict[Partition, list[tuple[int, float]]] = {}

    def longest_s(self, bounds: Bounds, lags: Mapping[Partition, int]) -> dict[Partition, float]:
        """For how long each partition's oldest unread event has been known."""
        sightings, waits = {}, {}
        for partition, lag in lags.items():
            end = bounds.ends[partition]
            unread = [s for s in self._sightings.get(partition, ()) if end - lag < s[0] <= end]
            if lag and not (unread and unread[-1][0] == end):
                unread.append((end, bounds.seen_s))
            sightings[partition] = unread[::2] if len(unread) > _MAX_SIGHTINGS else unread
            waits[partition] = bounds.seen_s - unread[0][1] if unread else 0.0
        self._sightings = sightings
        return waits
