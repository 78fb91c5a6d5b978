"""Runs a whole pipeline on one machine: the reducer here, and the rest as child processes."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from streamgrad.config import Config
from streamgrad.consumers.reducer import open_reducer, reducer_step
from streamgrad.consumers.runtime.children import Children
from streamgrad.consumers.runtime.service import patiently, step_until
from streamgrad.features.spec import Spec
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.decoding import MessageDecoder
from streamgrad.kafka.own_topics import TopicWatch
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.reports.status import lags

_STOP_WAIT_S = 10.0


class Backlog:
    """What the source topics hold now."""

    def __init__(self, config: Config, cluster: Cluster) -> None:
        patiently(lambda: self._measure(config.learned_topics, cluster))

    def is_known_to(self, model: ModelState) -> bool:
        return self._topic_ids.items() <= model.head.topic_ids.items()

    def lags(self, model: ModelState | None) -> dict[Partition, int]:
        return lags(model, self._firsts, self._ends)

    def _measure(self, topics: tuple[str, ...], cluster: Cluster) -> None:
        self._topic_ids = {topic: id_ for topic, (id_, _) in cluster.describe(topics).items()}
        partitions = cluster.partitions(topics)
        self._firsts, self._ends = (
            cluster.first_offsets(partitions),
            cluster.end_offsets(partitions),
        )


def await_source(config: Config, cluster: Cluster, children: Children) -> None:
    """The join creates the topic that it writes."""
    topics = config.learned_topics
    while config.join is not None and len(patiently(lambda: cluster.describe(topics))) < len(
        topics
    ):
        children.restart_killed()
        time.sleep(0.1)


def run_pipeline(
    config: Config,
    config_path: Path,
    cluster: Cluster,
    workers: int,
    should_stop: Callable[[ModelState | None], bool],
) -> ModelState | None:
    with closing(Children(config, config_path, workers, None)) as children:
        await_source(config, cluster, children)
        return supervise(config, cluster, children, should_stop, None)


def supervise(
    config: Config,
    cluster: Cluster,
    children: Children,
    should_stop: Callable[[ModelState | None], bool],
    metrics: tuple[str, int] | None,
) -> ModelState | None:
    """Run until `should_stop`, which sees the model many times a second; give the last one."""
    patiently(lambda: MessageDecoder(config.require_source(), Spec.of(config).request()))
    with open_reducer(config, cluster, metrics) as loop:
        patiently(loop.follower.catch_up)
        children.release()
        step = reducer_step(loop, TopicWatch(cluster, config.names))

        def is_done() -> bool:
            children.restart_killed()
            return should_stop(loop.follower.state)

        step_until(is_done, step)
        children.terminate()
        deadline = time.monotonic() + _STOP_WAIT_S
        # The reducer goes on, to take in their last partials.
        step_until(lambda: children.have_ended() or time.monotonic() > deadline, step)
        return loop.follower.state
