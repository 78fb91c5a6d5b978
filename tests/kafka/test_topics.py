"""Topics that other programs have written."""

import json
import os
import subprocess

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from streamgrad.codecs.avro.registered import AvroRegistry
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.codecs.wire import id_frame
from streamgrad.kafka.broker import KAFKA_VERSION, java_command
from streamgrad.producers.publisher import Publisher
from testbed.learning import clicks
from testbed.pipeline import streamgrad, wait_for
from testbed.random_avro import record

CLICK = record(price="double", shop="int", y="int")
KAFKA_TOOLS = f"org.apache.kafka:kafka-tools:{KAFKA_VERSION}!+org.slf4j:slf4j-simple:1.7.36!"


def init(pipeline, *flags):
    named = ("--label", "y", "--bootstrap", pipeline.broker, "--name", pipeline.name)
    text = streamgrad("init", *named, *flags)
    pipeline.config_path.write_text(text + "\n[sync]\nwarmup_s = 0.5\n")


def learn(pipeline):
    pipeline.run("run", "--workers", 1, "--until-end")
    status = pipeline.report("status")
    return status["learned"], status["skipped"], status["rejected"], status


def test_two_topics_from_javas_console_producer_and_kcat_make_one_model(pipeline):
    lines = encode_json(clicks(4000))
    java, kcat = f"{pipeline.name}.java", f"{pipeline.name}.kcat"
    console = [*java_command(KAFKA_TOOLS), "org.apache.kafka.tools.ConsoleProducer"]
    commands = {
        java: [*console, "--bootstrap-server", pipeline.broker, "--topic", java],
        kcat: ["kcat", "-P", "-b", pipeline.broker, "-t", kcat, "-z", "snappy"],
    }
    for half, (topic, command) in enumerate(commands.items()):
        pipeline.cluster.ensure_topic(topic, 2, {})
        subprocess.run(command, input=b"\n".join(lines[half::2]), check=True)
    init(pipeline, "--topic", java, "--topic", kcat)
    *counts, status = learn(pipeline)
    assert counts == [4000, 0, 0]
    assert status["loss"] < 0.9 * status["baseline_loss"]


def test_avro_serializers_events_are_learned_across_schemas_and_an_outage(pipeline, registry):
    registry.user_info = "me:s3cret"
    client = SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": "me:s3cret"})
    publisher = Publisher(pipeline.config, pipeline.cluster, 2)

    def publish(schema, events, **settings):
        serialize = AvroSerializer(client, json.dumps(schema), conf=settings)
        contexts = [SerializationContext(publisher.topic, MessageField.VALUE, []) for _ in events]
        payloads = list(map(serialize, events, contexts))
        publisher.publish(payloads, headers=[context.headers for context in contexts])
        publisher.confirm()

    events = clicks(4000)
    publish(CLICK, events[:2000])
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("PASSWORD", "s3cret")
        login = "basic.auth.user.info=me:${PASSWORD}"
        init(pipeline, "--topic", publisher.topic, "--registry", registry.url, "-R", login)
        assert "s3cret" not in pipeline.config_path.read_text()
        newer = record(y="long", app=["null", "string"], shop="long", price="float")
        publish(newer, events[2000:], **{"schema.id.serializer": header_schema_id_serializer})
        registry.failure = 503
        run = pipeline.start("run", "--workers", 1, "--until-end")
        wait_for(lambda: registry.failed_requests >= 4)
        registry.failure = None
        assert run.wait(120) == 0
    status = pipeline.report("status")
    assert (status["learned"], status["rejected"]) == (4000, 0)
    assert status["loss"] < 0.9 * status["baseline_loss"]


def test_the_registry_client_registers_and_follows_references(pipeline, registry):
    """Set STREAMGRAD_TEST_REGISTRY to a URL to run this against a real server."""
    url, name = os.environ.get("STREAMGRAD_TEST_REGISTRY", registry.url), pipeline.name
    client = SchemaRegistryClient({"url": url})
    client.register_schema(f"{name}.shop", Schema(json.dumps(record("Shop", id="int"))))
    nested = json.dumps(record(price="double", shop="Shop", y="int"))
    referring = Schema(nested, references=[SchemaReference("Shop", f"{name}.shop", 1)])
    frame = id_frame(client.register_schema(f"{name}.nested-value", referring))
    ours = AvroRegistry(url)
    expected = record(price="double", shop={"namespace": ""} | record("Shop", id="int"), y="int")
    assert list(ours.versions(f"{name}.nested")) == [(frame, expected)]
    assert ours.schema_of(frame) == expected
    assert ours.schema_of(id_frame(2_000_000_000)) is None
    assert ours.schema_of(b"\1" + b"x" * 16) is None
    assert list(ours.versions(name)) == []
    assert ours.register(name, CLICK) == (new := AvroRegistry(url).register(name, CLICK))
    assert AvroRegistry(url).schema_of(new) == CLICK


def test_produce_registers_and_a_config_without_the_registry_is_told_why(pipeline, registry):
    data = pipeline.folder / "clicks.jsonl"
    data.write_bytes(b"\n".join(encode_json(clicks(2500))))
    init(pipeline, data, "--registry", registry.url)
    pipeline.run("produce", data)
    assert list(registry.subjects) == [f"{pipeline.name}-value"]
    pipeline.edit("registry =", "# registry =")
    assert "set source.registry" in pipeline.run("run", "--workers", 1, "--until-end", fails=True)


def test_duplicates_are_known_across_a_restart(pipeline):
    events = [event | {"id": f"e{number}"} for number, event in enumerate(clicks(600))]

    def publish(some):
        pipeline.publish(encode_json(some), 3, [event["id"].encode() for event in some])

    publish(events[:400] + events[:50])
    init(pipeline, "--topic", pipeline.config.source.topic, "--id", "id")
    assert learn(pipeline)[:3] == (400, 50, 0)
    publish(events[300:])
    assert learn(pipeline)[:3] == (600, 150, 0)


def test_rejects_are_listed_and_published_again_once_with_keys_and_headers(pipeline):
    events = [event | {"id": number} for number, event in enumerate(clicks(300))]
    pipeline.publish(encode_json(events), 1)
    topic = pipeline.config.source.topic
    init(pipeline, "--topic", topic, "--id", "id")
    publisher = Publisher(pipeline.config, pipeline.cluster)
    bad = [b'{"id": 900, "price": 1}', b"\x1b[2Jjunk"]
    publisher.publish(bad, [b"k", None], headers=[[("trace", b"1")], None])
    publisher.confirm()
    assert learn(pipeline)[:3] == (300, 0, 2)

    listed = pipeline.report("rejects")
    assert listed["reasons"] == {"no_label": 1, "bad_json": 1}
    assert [reject["offset"] for reject in listed["rejects"]] == [300, 301]
    assert "offset 301" in (text := pipeline.run("rejects", "--reason", "bad_json"))
    assert "\x1b" not in text and "offset 300" not in text
    assert [pipeline.report("rejects", "--republish")["republished"] for _ in range(2)] == [2, 0]
    again = pipeline.messages(topic)[302:]
    assert [(message.value(), message.key()) for message in again] == [
        (bad[0], b"k"),
        (bad[1], None),
    ]
    assert again[0].headers() == [("trace", b"1"), ("streamgrad.republished", b"0:300")]
    # Its id has been seen, yet it gets another try.
    assert learn(pipeline)[:3] == (300, 0, 4)
