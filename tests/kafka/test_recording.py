import gzip
import subprocess
import time
from random import Random

import fastavro
import numpy as np
import pytest

from streamgrad.codecs.wire import ID_HEADER, JSON
from streamgrad.config import Files
from streamgrad.errors import DataError
from streamgrad.files.dumps.recording import RecordingWriter
from streamgrad.files.reading import read_files
from streamgrad.producers.publisher import Publisher
from testbed.learning import clicks
from testbed.pipeline import report, streamgrad
from testbed.random_avro import record, write
from tests.support.registry import Registry

START_MS = 1_700_000_000_000


def configure(pipeline, topic, source):
    pipeline.config_path.write_text(f"""
        name = "{pipeline.name}"
        kafka."bootstrap.servers" = "{pipeline.broker}"
        label.field = "y"
        features = {{ numeric = ["price"], categorical = ["shop"] }}
        source = {{ topic = "{pipeline.name}.{topic}", {source} }}
    """)


def publish(pipeline, values, partitions=3, keys=None, **columns):
    forever = {"retention.ms": "-1"}
    publisher = Publisher(pipeline.config, pipeline.cluster, partitions, None, None, forever)
    turns = [number % partitions for number in range(len(values))]
    publisher.publish(values, keys, partitions=turns, **columns)
    publisher.confirm()


def held(pipeline):
    messages = pipeline.messages(pipeline.config.source.topic)
    return sorted(
        (m.partition(), m.offset(), m.timestamp()[1], m.key(), m.headers(), m.value())
        for m in messages
    )


@pytest.fixture
def odd_messages(pipeline):
    """Sixty messages, 20 ms apart, with every kind of key, header and value."""
    random = Random(0)
    configure(pipeline, "a", 'format = "json"')

    def anything():
        return random.choice([None, b"", "é😀".encode(), random.randbytes(random.randrange(300))])

    publish(
        pipeline,
        [anything() for _ in range(60)],
        keys=[anything() for _ in range(60)],
        timestamps=[START_MS + 20 * number for number in range(60)],
        headers=[[("h", anything() or None) for _ in range(n % 4)] or None for n in range(60)],
    )
    return held(pipeline)


def test_a_replay_equals_the_topic_and_keeps_its_pace(pipeline, odd_messages):
    path = pipeline.folder / "odd.avro"
    assert pipeline.report("record", "-o", path)["recorded"] == 60
    with path.open("rb") as file:
        rows = list(fastavro.reader(file))
    assert sorted((r["partition"], r["offset"], r["value"]) for r in rows) == [
        (partition, offset, value) for partition, offset, *_, value in odd_messages
    ]
    configure(pipeline, "b", 'format = "json"')
    pipeline.run("replay", path)
    assert held(pipeline) == odd_messages

    for topic, pace in (("c", ("--speed", 2)), ("d", ("--rate", 100))):
        configure(pipeline, topic, 'format = "json"')
        began_ms = time.time() * 1000
        pipeline.run("replay", path, "--new-timestamps", *pace)
        stamps = [stamp for _, _, stamp, *_ in held(pipeline)]
        # A slow machine can only lengthen this, unless it holds up the very first event.
        assert min(stamps) >= began_ms - 1 and max(stamps) - min(stamps) > 300


def test_a_kcat_dump_is_replayed_byte_for_byte(pipeline, odd_messages):
    command = ["kcat", "-C", "-eqJ", "-b", pipeline.broker, "-t", pipeline.config.source.topic]
    dump = pipeline.folder / "dump.jsonl.gz"
    dump.write_bytes(gzip.compress(subprocess.run(command, capture_output=True, check=True).stdout))
    configure(pipeline, "b", 'format = "json"')
    pipeline.run("replay", dump)
    replayed, original = ([row[2:] for row in rows] for rows in (held(pipeline), odd_messages))
    assert sorted(replayed) == sorted(original)


def test_a_range_is_given_by_offsets_or_times(pipeline, odd_messages):
    path = pipeline.folder / "part.avro"
    half_a_second_in = str(np.datetime64(START_MS + 500, "ms"))
    for bounds, count in ((("--since", 5, "--until", 7), 6), (("--since", half_a_second_in), 35)):
        assert pipeline.report("record", "-o", path, *bounds)["recorded"] == count
    before = path.read_bytes()
    assert "no events" in pipeline.run("record", "-o", path, "--since", 99, fails=True)
    assert path.read_bytes() == before


def test_a_recording_trains_and_replays_without_its_registry(pipeline, registry):
    schemas = [
        record(price="double", shop="int", y="int"),
        record(y="long", price="double", shop="long"),
    ]
    frames = [registry.add("any", schema) for schema in schemas]
    bodies = [write(schemas[n % 2], event) for n, event in enumerate(clicks(3000))]
    configure(pipeline, "a", f'registry = "{registry.url}"')
    publish(
        pipeline,
        [body if n % 2 else frames[0] + body for n, body in enumerate(bodies)],
        headers=[[(ID_HEADER, frames[1])] if n % 2 else None for n in range(3000)],
    )
    first, second, model = (pipeline.folder / name for name in ("1.avro", "2.avro", "model"))
    pipeline.run("record", "-o", first)
    registry.failure = 503
    with Registry(first_id=100) as other:
        configure(pipeline, "b", f'registry = "{other.url}"')
        pipeline.run("replay", first)
        pipeline.run("record", "-o", second)
        assert len(other.schemas) == 2
    models = set()
    for path in (first, first, second):
        assert report("train", path, "--label", "y", "-o", model)["learned"] == 3000
        models.add(model.read_bytes())
    assert len(models) == 1


def test_every_cut_and_every_changed_byte_of_a_recording_is_refused(pipeline, tmp_path):
    path = tmp_path / "small.avro"
    with path.open("wb") as file:
        writer = RecordingWriter(file, {"t": 2}, JSON)
        for partition in range(2):
            columns = [None] * 3, [b"k"] * 3, [b'{"price": 1, "y": 1}'] * 3
            writer.write_block("t", partition, np.arange(3), np.arange(3), columns, {})
        writer.finish()
    whole = path.read_bytes()
    assert sum(len(batch.events) for batch in read_files([str(path)], Files())) == 6
    for at in range(len(whole)):
        for damaged in (whole[: max(at, 4)], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(DataError, match=r"small\.avro.* is cut or corrupt"):
                list(read_files([str(path)], Files()))
    configure(pipeline, "a", 'format = "json"')
    assert "small.avro: the recording is cut" in pipeline.run("replay", path, fails=True)
    assert not pipeline.cluster.describe(pipeline.config.source.topics)
    assert "is cut" in streamgrad("train", path, "--label", "y", "-o", tmp_path / "m", fails=True)
