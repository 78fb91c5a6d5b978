"""Windows, Protobuf and a message's own fields, in a running pipeline."""

import json
import time

import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamgrad import follow, load
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.features.spec import Spec
from streamgrad.files.in_memory import DictStream
from streamgrad.producers.simulators.fraud import Fraud, fraud_config
from streamgrad.training.online.train import train
from testbed.computed import computed_values
from testbed.counted_pipeline import feeding, kill_at_random
from testbed.counted_windows import CountedWindows
from testbed.learning import clicks, log_loss
from testbed.pipeline import report, streamgrad, wait_for
from testbed.random_protobuf import compiled, descriptor_set
from tests.support.serving import Server

CLICK = 'syntax = "proto3"; message Click { double price = 1; int32 shop = 2; bool y = 3; }'


def payments(count):
    return [row for table in Fraud().events(count) for row in table.to_pylist()]


def test_an_unkeyed_backlog_gives_the_windows_of_a_file_by_every_route(pipeline, tmp_path):
    pipeline.config_path.write_text(fraud_config(pipeline.name, pipeline.broker))
    *events, asked = payments(30_001)
    pipeline.publish(encode_json(events), 4)
    status = pipeline.report("run", "--workers", 2, "--until-end")
    from_file = train(pipeline.config, DictStream(events))
    assert status["learned"] == len(events)
    pipeline.run("export", "-o", tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.sort(model.state.windows["sums"][1:], None) == pytest.approx(
        np.sort(from_file.windows["sums"][1:], None)
    )
    with Server(pipeline.folder, "-c", pipeline.config_path) as server:
        assert server.ask("/predict", {"events": [asked]})["predictions"] == [
            model.predict_one(asked)
        ]


def test_windows_count_each_event_once_through_kills(broker, tmp_path, pipeline):
    with CountedWindows(pipeline.name, broker, tmp_path) as counted:
        counted.add_events(5000, partitions=4)
        with feeding(counted, 5000):
            kill_at_random(counted, ["worker", "worker", "reducer"], 3)
        counted.await_learned()
        counted.check()


def test_with_a_join_counts_do_not_wait_and_what_is_learned_was_scored(pipeline):
    text = fraud_config(pipeline.name, pipeline.broker, loop=True).replace(
        "window_s = 1.0", "window_s = 4"
    )
    pipeline.config_path.write_text(f"{text}[sync]\nwarmup_s = 0.5\n")
    pipeline.start("run")
    payment, spec = payments(1)[0], Spec.of(pipeline.config)
    with (
        Server(pipeline.folder, "-c", pipeline.config_path) as server,
        follow(pipeline.config_path) as model,
    ):
        wait_for(lambda: server.ask("/healthz")["version"] is not None)
        for number in range(3):
            server.ask("/predict", {"events": [payment], "id": f"p{number}"})
            wait_for(
                lambda seen=number + 1: (
                    server.ask("/healthz")["version"] and model.state.head.total("skipped") == seen
                )
            )
            wait_for(lambda: server.ask("/healthz")["version"] >= model.version)
        wait_for(lambda: model.state.head.total("learned") == 3)
        rows = model.state.windows[1:]
    examples = sorted(pipeline.messages(pipeline.name), key=lambda message: message.key())
    examples = [json.loads(message.value()) for message in examples]
    assert [e["_windows"][spec.logged_windows["card_10m"]] for e in examples] == [0, 1, 2]
    assert computed_values(pipeline.config, examples[::-1])["card_10m"].tolist() == [2, 1, 0]
    assert rows["sums"][rows["key"] != 0, 0].max() == 3  # and not 6


def test_a_messages_key_headers_and_timestamp_are_fields(pipeline, tmp_path):
    pipeline.config_path.write_text(
        f'name = "{pipeline.name}"\nkafka."bootstrap.servers" = "{pipeline.broker}"\n'
        f'source = {{ topic = "{pipeline.name}", format = "json" }}\nlabel.field = "$headers.y"\n'
        'derived.hour = "hour($timestamp)"\nwindows.seen = { by = "$key", over = "1h" }\n'
        'features = { categorical = ["$key", "hour"], numeric = ["seen"] }\nmodel.bits = 16\n'
    )
    pipeline.publish([], 2)
    producer, start_s = (
        Producer({"bootstrap.servers": pipeline.broker}),
        time.time() // 86_400 * 86_400 - 86_400,
    )
    for n in range(6000):
        at_s, key = start_s + 10 * n, "ab"[n % 2]
        label = b"%d" % (key == "a" or n // 360 % 2)
        producer.produce(
            pipeline.name, b"{}", key, headers={"y": label}, timestamp=int(1000 * at_s)
        )
    assert not producer.flush(60)
    pipeline.run("run", "--until-end")
    pipeline.run("export", "-o", tmp_path / "live")
    pipeline.run("train", "--from-topic", "-o", tmp_path / "range")
    pipeline.run("record", "-o", tmp_path / "recording")
    pipeline.run("train", tmp_path / "recording", "-o", tmp_path / "recorded")
    asked = [
        {"$key": key, "$timestamp": start_s + 3600 * hour}
        for key, hour in [("a", 16), ("b", 15), ("b", 16)]
    ]
    for name in ("live", "range", "recorded"):
        of_a, of_odd_hour, of_neither = load(tmp_path / name).predict(asked)
        assert min(of_a, of_odd_hour) > of_neither + 0.2


def test_protobuf_goes_from_the_serializer_through_init_record_and_replay(
    pipeline, registry, tmp_path
):
    events, kind = clicks(8000), compiled(CLICK)[1]
    pipeline.publish([], 2)
    serialize = ProtobufSerializer(kind, SchemaRegistryClient({"url": registry.url}))
    context = SerializationContext(pipeline.name, MessageField.VALUE)
    pipeline.publish(
        [serialize(kind(**event | {"y": bool(event["y"])}), context) for event in events]
    )
    where = ("--topic", pipeline.name, "--bootstrap", pipeline.broker, "--label", "y")
    pipeline.config_path.write_text(streamgrad("init", *where, "--registry", registry.url))
    assert pipeline.report("run", "--until-end")["learned"] == len(events)
    pipeline.run("export", "-o", tmp_path / "model")
    assert log_loss(load(tmp_path / "model"), clicks(3000, 1)) < 0.6
    pipeline.run("record", "-o", tmp_path / "recording")
    assert report("evaluate", tmp_path / "model", tmp_path / "recording")["rows"] == len(events)
    pipeline.edit(f'topic = "{pipeline.name}"', f'topic = "{pipeline.name}-again"')
    registry.schemas.clear(), registry.subjects.clear(), registry.add("other", "int")
    pipeline.run("replay", tmp_path / "recording")
    assert pipeline.report("train", "--from-topic", "-o", tmp_path / "again")["learned"] == len(
        events
    )


def test_bare_protobuf_is_produced_from_a_file_and_found_by_init(pipeline, tmp_path):
    schema = descriptor_set(tmp_path, click=CLICK)
    (data := tmp_path / "clicks.csv").write_text(
        "price,shop,y\n" + "".join("{price},{shop},{y}\n".format(**event) for event in clicks(3000))
    )
    pipeline.config_path.write_text(
        f'kafka."bootstrap.servers" = "{pipeline.broker}"\n'
        'label.field = "y"\nfeatures.numeric = ["price"]\n'
        f'source = {{ topic = "{pipeline.name}", format = "protobuf", schema = "{schema.name}" }}\n'
    )
    pipeline.run("produce", data)
    where = ("--topic", pipeline.name, "--bootstrap", pipeline.broker, "--label", "y")
    pipeline.config_path.write_text(streamgrad("init", *where, "--schema", schema))
    assert pipeline.config.source.message == "Click"
    assert pipeline.report("train", "--from-topic", "-o", tmp_path / "model")["learned"] == 3000
