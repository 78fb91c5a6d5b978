"""The reducer service."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from streamgrad.config import Config
from streamgrad.consumers.service import new_id, step_until
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.leadership import Leadership
from streamgrad.kafka.logs import KafkaLog, ensure_pipeline_topics
from streamgrad.kafka.topics import KafkaTopics
from streamgrad.model.file import load_state
from streamgrad.protocol.reducer_loop import ReducerLoop, ReducerPorts


@contextmanager
def open_reducer(
    config: Config, cluster: Cluster, metrics: tuple[str, int] | None
) -> Iterator[ReducerLoop]:
    name, seed_path = config.name, config.model.start_from
    topics = KafkaTopics(cluster, config.require_source())
    ensure_pipeline_topics(cluster, name)
    with (
        closing(Leadership(cluster, f"{name}.reducers", f"{name}.updates")) as leadership,
        closing(KafkaLog(cluster, f"{name}.updates", f"{name}.readers")) as updates,
        closing(KafkaLog(cluster, f"{name}.model", f"{name}.readers")) as model_log,
    ):
        ports = ReducerPorts(
            topics=topics,
            updates=updates,
            model_log=model_log,
            is_leader=leadership.is_leader,
            new_id=new_id,
            stopwatch=time.perf_counter,
            load_seed=lambda: load_state(seed_path) if seed_path else None,
        )
        loop = ReducerLoop(config, ports)
        if metrics:
            from streamgrad.monitoring.endpoints import monitor_reducer

            monitor_reducer(config, cluster, loop, metrics)
        yield loop


def run_reducer(
    config: Config, should_stop: Callable[[], bool], metrics: tuple[str, int] | None
) -> None:
    with open_reducer(config, Cluster(config.kafka_properties()), metrics) as loop:
        step_until(should_stop, lambda: loop.step(time.time()))
