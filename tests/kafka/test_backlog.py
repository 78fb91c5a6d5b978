"""A backlog is learned in time order, however it is spread over partitions and topics."""

import json
import time

import pytest
from confluent_kafka import Producer

from streamgrad import load
from streamgrad.codecs.json.encoder import encode_json
from testbed.learning import Learned, clicks, log_loss, make_config

START_MS = int(time.time() - 3600) * 1000
EVENTS, LATER = clicks(30_000), clicks(10_000, 1)
FEATURES = {"numeric": ["price"], "categorical": ["shop"]}
PLACES = {
    "label": lambda event: (event["y"], 0),
    "shop": lambda event: (0, max(event["shop"] - 16, 0)),
}


def publish(pipeline, place_of, stamp_of=lambda n: START_MS + 10 * n):
    """To two topics of four partitions, so that some stay idle."""
    topics = [f"{pipeline.name}-{side}" for side in "ab"]
    pipeline.config_path.write_text(
        f'name = "{pipeline.name}"\nkafka."bootstrap.servers" = "{pipeline.broker}"\n'
        f'source = {{ topic = {json.dumps(topics)}, format = "json" }}\nlabel.field = "y"\n'
        'features = { numeric = ["price"], categorical = ["shop"] }\nmodel.bits = 16\n'
    )
    for topic in topics:
        pipeline.cluster.ensure_topic(topic, 4, {})
    producer = Producer(
        {"bootstrap.servers": pipeline.broker, "enable.idempotence": True}
    )  # in order
    for n, (event, payload) in enumerate(zip(EVENTS, encode_json(EVENTS), strict=True)):
        topic, partition = place_of(event)
        producer.produce(topics[topic], payload, partition=partition, timestamp=stamp_of(n))
    assert not producer.flush(60)


def assert_as_good_as_from_a_file(path):
    model, control = load(path), Learned(make_config(**FEATURES), EVENTS).model
    assert log_loss(model, LATER) < 1.02 * log_loss(control, LATER)
    assert model.predict(LATER).mean() == pytest.approx(control.predict(LATER).mean(), rel=0.05)


@pytest.mark.parametrize(("split", "alone"), [("label", 0), ("shop", 0), ("shop", 15_000)])
def test_workers_learn_a_split_backlog_as_one_file(pipeline, tmp_path, split, alone):
    def stamp_of(n):
        return 1 if n % 997 == 5 else START_MS + 10 * n

    publish(pipeline, PLACES[split], stamp_of)
    pipeline.edit("model.bits", f"sync.alone_events = {alone}\nmodel.bits")
    status = pipeline.report("run", "--workers", 3, "--until-end")
    assert (status["learned"], status["held_reason"]) == (len(EVENTS), None)
    assert status["is_split_by_label"] == (split == "label")
    pipeline.run("export", "-o", tmp_path / "model")
    assert_as_good_as_from_a_file(tmp_path / "model")


def test_a_range_and_a_recording_are_read_in_time_order(pipeline, tmp_path):
    publish(pipeline, PLACES["label"])
    pipeline.run("record", "-o", tmp_path / "recording.avro")
    for data in ("--from-topic", tmp_path / "recording.avro"):
        pipeline.run("train", data, "--no-shuffle", "-o", tmp_path / "model")
        assert_as_good_as_from_a_file(tmp_path / "model")
