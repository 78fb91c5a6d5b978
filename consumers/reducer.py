"""The reducer service."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from streamgrad.config import Config
from streamgrad.consumers.runtime.service import new_id, open_topics, step_until
from streamgrad.consumers.runtime.vanished_log import VanishedLog
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.leadership import Leadership
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.own_topics import TopicWatch
from streamgrad.model.file import load_state
from streamgrad.protocol.guard import explain_guard
from streamgrad.protocol.ports import Topics
from streamgrad.protocol.reducer_loop import ReducerLoop, ReducerPorts

log = logging.getLogger(__name__)


@contextmanager
def open_reducer(
    config: Config, cluster: Cluster, metrics: tuple[str, int] | None
) -> Iterator[ReducerLoop]:
    names, topics = config.names, open_topics(config, cluster)
    with (
        closing(Leadership(cluster, names.reducers_group, names.updates_topic)) as leadership,
        reducer_loop(config, cluster, topics, leadership.is_leader) as loop,
    ):
        if metrics:
            from streamgrad.monitoring.endpoints import monitor_reducer

            monitor_reducer(config, cluster, loop, metrics)
        yield loop


@contextmanager
def reducer_loop(
    config: Config, cluster: Cluster, topics: Topics, is_leader: Callable[[], bool]
) -> Iterator[ReducerLoop]:
    names, seed_path = config.names, config.model.start_from
    with (
        closing(KafkaLog(cluster, names.updates_topic, names.readers_group)) as updates,
        closing(KafkaLog(cluster, names.model_topic, names.readers_group)) as model_log,
    ):
        ports = ReducerPorts(
            topics=topics,
            updates=updates,
            model_log=model_log,
            is_leader=is_leader,
            new_id=new_id,
            stopwatch=time.perf_counter,
            load_seed=lambda: load_state(seed_path) if seed_path else None,
        )
        yield ReducerLoop(config, ports)


def reducer_step(loop: ReducerLoop, watch: TopicWatch) -> Callable[[], None]:
    """A step of the loop that logs what the guard does, and what has vanished."""
    logged: tuple[str | None, bool] = None, False
    vanished, is_split = VanishedLog("events"), False
    refusal: str | None = None

    def step() -> None:
        nonlocal logged, is_split, refusal
        watch.check()
        loop.step(time.time())
        if loop.stats.trim_refusal != refusal and (refusal := loop.stats.trim_refusal):
            log.warning("%s. Learning goes on, but our topics grow without end", refusal)
        if model := loop.follower.state:
            vanished.note(model.vanished_fields)
        if model and (state := (model.head.held_reason, model.head.guard.is_on_trial)) != logged:
            log.warning(
                "%s", explain_guard(model.head) or "The model is healthy again; servers follow it"
            )
            logged = state
        if model and model.head.is_split_by_label != is_split and (is_split := not is_split):
            log.warning("The partitions differ much in their labels, so one worker reads them all")

    return step


def run_reducer(
    config: Config, should_stop: Callable[[], bool], metrics: tuple[str, int] | None
) -> None:
    cluster = Cluster(config.kafka_properties())
    with open_reducer(config, cluster, metrics) as loop:
        step_until(should_stop, reducer_step(loop, TopicWatch(cluster, config.names)))
