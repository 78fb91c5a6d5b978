"""What release 0.1.0 stored opens whole, and predicts as it did. `make.py` wrote the fixtures."""

import base64
import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import fastavro
import pytest
from confluent_kafka import Producer

from streamgrad import load
from streamgrad.consumers.reducer import run_reducer
from streamgrad.consumers.worker import run_worker
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.logs import KafkaLog
from streamgrad.kafka.own_topics import ensure_pipeline_topics
from streamgrad.protocol.chunks import parse_chunk
from testbed.pipeline import streamgrad, wait_for

FOLDER = Path(__file__).with_name("format1")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
TOPICS = json.loads(gzip.decompress((FOLDER / "topics.json.gz").read_bytes()))


def predictions(model, asked):
    return list(map(float, streamgrad("predict", model, FOLDER / asked).split()))


def as_before(expected):
    return pytest.approx(expected["predictions"], rel=1e-12)


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_a_model_file_predicts_as_it_did(name):
    expected, path = EXPECTED["models"][name], FOLDER / f"{name}.model"
    assert len(set(expected["predictions"])) > 50
    assert predictions(path, expected["asked"]) == as_before(expected)
    if expected["asked"].endswith(".jsonl"):
        events = map(json.loads, (FOLDER / expected["asked"]).read_text().splitlines())
        assert list(map(load(path).predict_one, events)) == as_before(expected)


def test_a_recording_replays_whole(pipeline):
    pipeline.edit('format = "avro"', 'format = "json"')
    pipeline.run("replay", FOLDER / "sales.recording")
    with (FOLDER / "sales.recording").open("rb") as file:
        fields = ("partition", "offset", "timestamp", "key", "value")
        recorded = sorted(tuple(map(row.get, fields)) for row in fastavro.reader(file))
    messages = pipeline.messages(pipeline.name)
    replayed = [(m.partition(), m.offset(), m.timestamp()[1], m.key(), m.value()) for m in messages]
    assert len(recorded) == 700 and sorted(replayed) == recorded
    assert all(m.headers() == [("n", m.key()[1:])] for m in messages)


@pytest.fixture
def stored_pipeline(pipeline, monkeypatch):
    """The stored topics on the broker. Only this process takes the source for the old one."""
    kafka = f'[kafka]\n"bootstrap.servers" = "{pipeline.broker}"\n'
    config = (FOLDER / "pipeline.toml").read_text().replace('"shop"', f'"{pipeline.name}"')
    pipeline.config_path.write_text(config + kafka)
    cluster = pipeline.cluster
    pipeline.run("replay", FOLDER / "sales.recording")
    ensure_pipeline_topics(cluster, pipeline.config.names)
    producer = Producer({"bootstrap.servers": pipeline.broker})
    for role in ("model", "updates", "rejects"):
        topic, first = f"{pipeline.name}.{role}", TOPICS[role][0][1]
        for value in [b"trimmed"] * first + [base64.b64decode(m[2]) for m in TOPICS[role]]:
            producer.produce(topic, value)
        producer.flush()
        KafkaLog(cluster, topic, "none").trim(first)

    describe = Cluster.describe

    def with_old_id(self, topics):
        found = describe(self, topics)
        return found | ({"sales": (TOPICS["source_id"], 2)} if "sales" in found else {})

    monkeypatch.setattr(Cluster, "describe", with_old_id)
    yield pipeline
    cluster.admin.delete_topics(["sales"])["sales"].result()


@contextmanager
def running(service, pipeline):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        done = pool.submit(service, pipeline.config, stop.is_set, None)
        try:
            yield
        finally:
            stop.set()
            done.result()


def assert_serves(pipeline, expected):
    pipeline.run("export", "-o", model := pipeline.folder / "model")
    assert predictions(model, "wrapped.jsonl") == as_before(expected)
    status = pipeline.report("status")
    assert (status["learned"], status["rejected"]) == (expected["learned"], expected["rejected"])


def test_a_pipeline_goes_on_with_each_event_counted_once(stored_pipeline):
    pipeline, expected = stored_pipeline, EXPECTED["pipeline"]
    kinds = [parse_chunk(base64.b64decode(m[2])).kind.__name__ for m in TOPICS["model"]]
    assert kinds[kinds.index("Snapshot") :].count("Commit") >= 3

    def learned():
        return pipeline.report("status")["learned"]

    assert_serves(pipeline, expected["before"])
    with running(run_reducer, pipeline):
        wait_for(lambda: learned() > expected["before"]["learned"])  # the partial in flight
        assert_serves(pipeline, expected["after"])
        with running(run_worker, pipeline):
            wait_for(lambda: learned() >= 693)
    status = pipeline.report("status")
    assert (status["learned"], status["rejected"]) == (693, 7)
    assert pipeline.run("rejects").count("bad_json") >= 1
