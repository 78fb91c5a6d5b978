"""Faults on real Kafka. The weights count the events, so no check rests on a counter alone."""

import os
import signal
import subprocess
import sys

import pytest
from confluent_kafka import TopicPartition

from streamgrad.consumers.runtime.service import SUPERVISOR_VARIABLE
from streamgrad.learners.families import FAMILIES
from streamgrad.model.records import Partition
from testbed.counted_pipeline import (
    CLASSIC,
    CONSUMER_PROTOCOL,
    CountedPipeline,
    await_progress,
    feeding,
    kill_at_random,
    payloads,
)
from testbed.pipeline import COMMAND, wait_for


@pytest.fixture
def counted(pipeline):
    with CountedPipeline(pipeline.name, pipeline.broker, pipeline.folder) as counted:
        yield counted


def delete_topic(cluster, topic):
    cluster.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not cluster.describe([topic]))


def only_child(process):
    return int(subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True).stdout)


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


@pytest.mark.parametrize("family", FAMILIES)
def test_kills_and_zombies_leave_each_event_counted_once(pipeline, family):
    with CountedPipeline(pipeline.name, pipeline.broker, pipeline.folder, family=family) as counted:
        counted.add_events(1000, partitions=4)
        with feeding(counted, 10_000):
            kill_at_random(
                counted, ["worker", "worker", "reducer", "reducer"], kills=3, pause_s=0.2
            )
        counted.await_learned()
        counted.check()


def test_workers_come_and_go_under_the_consumer_group_protocol(pipeline):
    place = pipeline.name, pipeline.broker, pipeline.folder
    with CountedPipeline(*place, kafka=CONSUMER_PROTOCOL) as counted:
        counted.add_events(1000, partitions=4)
        admin, group = counted.cluster.admin, f"{counted.name}.workers"

        def await_members(count):
            def busy_members():
                members = admin.describe_consumer_groups([group])[group].result().members
                return sum(bool(member.assignment.topic_partitions) for member in members)

            await_progress(counted)
            wait_for(lambda: busy_members() == count)

        counted.start("reducer")
        with feeding(counted, 10_000):
            workers = [counted.start("worker")]
            await_members(1)
            workers += [counted.start("worker") for _ in range(3)]
            await_members(4)
            for worker in workers[:2]:
                worker.terminate()
            await_members(2)
        counted.await_learned()
        assert [worker.wait() for worker in workers[:2]] == [0, 0]
        counted.check()


@pytest.mark.parametrize("protocol", [CLASSIC, CONSUMER_PROTOCOL], ids=["classic", "consumer"])
def test_aborted_transactions_and_expired_events_are_passed(counted, protocol):
    counted.edit(CLASSIC, protocol)
    cluster, first = counted.cluster, Partition(counted.name, 0)
    cluster.ensure_topic(counted.name, 1, {})
    counted.run("run", "--until-end")
    counted.publish(payloads(range(-50, 0)))
    (deletion,) = cluster.admin.delete_records([TopicPartition(*first, 50)]).values()
    deletion.result()
    producer = cluster.producer(**{"transactional.id": counted.name})
    producer.init_transactions()
    for number in range(6):  # the topic ends in an aborted one
        ids = range(100 * number, 100 * number + 100)
        producer.begin_transaction()
        for payload in payloads(ids):
            producer.produce(counted.name, payload)
        producer.flush()
        if number % 2:
            producer.abort_transaction()
        else:
            producer.commit_transaction()
            counted.expect(ids)
    wait_for(lambda: cluster.end_offsets([first])[first] == 50 + 6 * 101)
    status = counted.report("run", "--until-end")
    assert (status["lag"], status["lost"]) == (0, 50)
    counted.check()


def test_topics_may_be_made_anew_under_running_services(counted):
    cluster = counted.cluster
    counted.add_events(3000, partitions=2)
    run = counted.start("run")
    counted.await_learned()
    for events in (500, 5000):  # the new topic ends before the old frontier, then after it
        delete_topic(cluster, counted.name)
        counted.add_events(events, partitions=2)
        counted.await_learned()
    counted.check()

    # A worker that is killed is started again, and one whose supervisor is killed stops.
    os.kill(only_child(run), signal.SIGKILL)
    counted.add_events(100)
    counted.await_learned()
    worker = only_child(run)
    run.kill()
    wait_for(lambda: has_ended(worker))
    counted.check()


def test_a_worker_whose_supervisor_died_before_it_began_stops(counted):
    counted.add_events(10)
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    command = [COMMAND, "worker", "--supervised", "-c", counted.config_path]
    environment = os.environ | {SUPERVISOR_VARIABLE: str(dead.pid)}
    subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, timeout=60, check=True)


@pytest.mark.parametrize("start", ["end", "time"])
def test_a_new_model_starts_where_the_config_says(counted, start):
    counted.cluster.ensure_topic(counted.name, 2, {"retention.ms": "-1"})
    producer, noon_ms = counted.cluster.producer(), 1_590_062_400_000
    for id_, payload in enumerate(payloads(range(100))):
        # From id 30 on, partition 0 is past noon. Partition 1 ends before it.
        time_ms = noon_ms + id_ % 80 - 30
        producer.produce(counted.name, payload, partition=id_ // 80, timestamp=time_ms)
    producer.flush()
    value = '"end"' if start == "end" else "2020-05-21T14:00:00+02:00"
    counted.edit("[sync]", f"[sync]\nstart = {value}")
    if start == "end":
        assert counted.report("run", "--until-end")["learned"] == 0
    else:
        counted.expect(range(30, 80))
    counted.publish(payloads(range(100, 110)))
    counted.expect(range(100, 110))
    counted.run("run", "--until-end")
    counted.check()


@pytest.mark.parametrize(
    ("role", "partitions", "settings", "said"),
    [
        ("model", 1, {}, "set retention.ms=-1"),
        ("model", 1, {"retention.ms": "-1", "cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("updates", 1, {"max.message.bytes": "100000"}, "has max.message.bytes=100000"),
        ("updates", 2, {}, "has 2 partitions"),
    ],
)
def test_a_topic_that_would_lose_the_model_is_refused(counted, role, partitions, settings, said):
    counted.add_events(1)
    counted.cluster.ensure_topic(f"{counted.name}.{role}", partitions, settings)
    message = counted.run("reducer", fails=True)
    assert f"{counted.name}.{role}" in message and said in message
