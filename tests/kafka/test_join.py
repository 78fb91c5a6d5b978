"""The join on real Kafka."""

import time
from random import Random
from urllib.request import urlopen

import pytest
from confluent_kafka import Producer

from streamgrad.consumers.join.partitioning import PARTITIONERS
from streamgrad.kafka.broker import free_port
from testbed.join_traffic import JoinRig, draw_traffic
from testbed.pipeline import wait_for


@pytest.fixture
def rig(pipeline):
    return JoinRig(pipeline.name, pipeline.broker, pipeline.folder)


def test_through_kills_the_output_equals_an_offline_join(rig):
    rig.join_through_kills(3)
    examples = rig.examples()
    assert examples == rig.expected()
    assert len(rig.read(rig.name, "read_uncommitted")) > examples.total(), "no kill hit a write"


def test_idle_partitions_hold_up_nothing_but_uncommitted_outcomes_do(rig, pipeline):
    keys = {PARTITIONERS["murmur2_random"](str(n).encode()) % 4: str(n) for n in range(50)}
    then_ms = int(1000 * time.time()) - 60_000
    slow = rig.cluster.producer(**{"transactional.id": rig.name, "transaction.timeout.ms": 300_000})
    slow.init_transactions()
    slow.begin_transaction()
    slow.produce(f"{rig.name}.outcomes", b"", keys[0], timestamp=then_ms)
    slow.flush()
    rig.write("decisions", [(then_ms, key, "{}") for key in keys.values()])
    pipeline.start("join", f"--metrics-port={(port := free_port())}")
    wait_for(lambda: rig.examples().total() >= 3)
    assert set(rig.examples()) == {(keys[n], '{"clicked": 0}') for n in (1, 2, 3)}
    slow.commit_transaction()
    wait_for(lambda: (keys[0], '{"clicked": 1}') in rig.examples())
    counted = f'streamgrad_join_examples_total{{pipeline="{rig.name}",result="positive"}} 1.0'
    wait_for(lambda: counted in urlopen(f"http://127.0.0.1:{port}/metrics").read().decode())


def test_the_partitioners_are_kafkas_own(rig):
    topic, placed = f"{rig.name}.decisions", []
    for name, hash_of in PARTITIONERS.items():
        producer = Producer({"bootstrap.servers": rig.broker, "partitioner": name})
        for length in range(1, 40):
            producer.produce(
                topic,
                key=Random(length).randbytes(length),
                on_delivery=lambda _, m, f=hash_of: placed.append(m.partition() == f(m.key()) % 4),
            )
        producer.flush()
    assert placed == [True] * 3 * 39


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("partitioner", 'use the partitioner "murmur2_random"'),
        ("partitions", "has 4 partitions and"),
    ],
)
def test_outcomes_that_cannot_match_are_an_error_not_a_stream_of_negatives(
    rig, pipeline, fault, message
):
    decisions, outcomes = draw_traffic(300, 2, int(1000 * time.time()) - 60_000, 1000)
    rig.write("decisions", decisions)
    if fault == "partitioner":
        producer = Producer({"bootstrap.servers": rig.broker})
        for time_ms, key, value in outcomes:
            producer.produce(f"{rig.name}.outcomes", value, key, timestamp=time_ms)
        producer.flush()
    else:
        rig.cluster.ensure_topic(f"{rig.name}.clicks", 3, {})
        pipeline.edit("[join]", f'[join]\noutcomes = "{rig.name}.clicks"')
    assert message in pipeline.run("join", "--until-end", fails=True)
    assert len({key for key, _ in rig.examples()} & {key for _, key, _ in outcomes}) < 3
