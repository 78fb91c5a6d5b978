"""Writes the fixtures in FOLDER with the `streamgrad` that this Python has installed.

    OLD/bin/python tests/stored/make.py tests/stored/format1

It uses the command alone, so any release can run it. Fixtures are never made again once committed.
"""

import base64
import csv
import gzip
import io
import json
import math
import random
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from confluent_kafka import Consumer, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

COMMAND = Path(sys.executable).with_name("streamgrad")
ASKED_ROWS = 60
rng = random.Random(1)

CATEGORIES = [
    *["red", "Red", "é", "😀", "a b", "a rather long name, over sixteen bytes", "12:30", "007"],
    *["7", "1.10", "1.5", "1e5", "1,545", "18446744073709551615", "t", "f", "yes", "true"],
    *["NA", "none", "", "\\N", "2024-03-01", "2024/03/01", "10:15:00"],
]
WORDS = ["red", "Shoe", "größe", "猫", "x1", "supercalifragilisticexpialidocious", "for", "sale"]
IDS = [uuid.UUID(int=rng.getrandbits(128), version=4) for _ in range(4)]

PLAIN = """
[label]
field = "y"
[features]
numeric = ["price", "sizes"]
linear = ["age"]
categorical = ["colour", "user.id", "tags", "seen"]
text = ["query", "title"]
time = ["at", "stamp"]
crosses = [["colour", "user.id"], ["price", "query"], ["at", "tags", "age"]]
overlaps = [["query", "title"]]
ngrams = 2
[model]
bits = 12
"""
FLAT = """
[label]
field = "sold"
positive = "won"
weight = "age"
filter = 'price > 2'
id = "stamp"
[features]
numeric = ["price"]
categorical = ["colour"]
text = ["query"]
time = ["at", "day"]
[model]
bits = 12
"""
EXACT = """
[label]
field = "spent"
[features]
linear = ["age"]
numeric = ["price"]
categorical = ["user.id", "tags"]
text = ["query"]
time = ["day"]
crosses = [["user.id", "age"]]
overlaps = [["query", "title"]]
[model]
loss = "squared"
bits = 12
"""
# Values that release 0.1.0 read as they were stored, and not by what they mean.
TYPED = """
[label]
field = "y"
[features]
numeric = ["changed", "took", "amount"]
categorical = ["id", "version", "opens", "account", "shouted"]
time = ["day"]
[model]
bits = 12
"""
WRAPPED = """
[label]
field = "y"
[features]
numeric = ["price"]
categorical = ["colour", "size.string"]
[model]
bits = 12
"""


def coin(logit):
    return int(rng.random() < 1 / (1 + math.exp(-logit)))


def plain_event():
    price, age, colour = round(rng.uniform(1, 99), 2), rng.randrange(18, 80), rng.choice(CATEGORIES)
    at = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(4 * 86_400))
    y = coin(2 - price / 25 + len(colour) % 3 - 1)
    return {
        "price": price if rng.random() < 0.9 else None,
        "age": age,
        "sizes": [round(rng.gauss(0, 3), 1) for _ in range(3)],
        "colour": colour,
        "user": {"id": rng.choice([7, 7.5, 2**62, True, "u1"])},
        "tags": rng.sample("abcd", 2),
        "seen": {rng.choice("pqr"): rng.randrange(2)},
        "query": " ".join(rng.choices(WORDS, k=2)),
        "title": ", ".join(rng.choices(WORDS, k=3)),
        "at": at.isoformat(),
        "stamp": int(at.timestamp() * 1000),
        "day": str(at.date()),
        "y": y,
        "sold": ("lost", "won")[y],
        "spent": round(price * 3 + age + rng.gauss(0, 5), 2),
    }


def typed_event():
    pick, day = rng.randrange(4), date(2024, 3, 1) + timedelta(rng.randrange(9))
    return {
        "id": IDS[pick].bytes,
        "shouted": str(IDS[pick]).upper(),
        "version": [4.1, 4.2, 5.0, 0.3][pick],
        "opens": (9 + pick) * 3_600_000,
        "account": Decimal(10**18 + 1001 * pick),
        "amount": Decimal(rng.randrange(9999)) / 100,
        "changed": 1_700_000_000_000 + rng.randrange(10**9),
        "took": rng.randrange(10**7),
        "day": int(f"{day:%Y%m%d}"),
        "y": coin(pick - 1.5),
    }


def wrapped_event():
    price, colour = round(rng.uniform(1, 99), 2), rng.choice(["red", "blue"])
    wrapped = {"price": {"double": price}, "colour": {"string": colour}}
    return wrapped | {"size": {"string": rng.choice("SML")}, "y": coin(2 - price / 25)}


def as_json_lines(events):
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events).encode()


def as_csv(events):
    names, text = ["price", "age", "colour", "query", "at", "day", "stamp", "sold"], io.StringIO()
    writer = csv.DictWriter(text, names, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(event | {"day": event["day"].replace("-", "/")} for event in events)
    return text.getvalue().encode()


def as_avro(events):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 38}
    types = {
        "id": {"type": "fixed", "size": 16, "name": "Id", "logicalType": "uuid"},
        "shouted": "string",
        "version": "float",
        "opens": {"type": "int", "logicalType": "time-millis"},
        "account": decimal,
        "amount": decimal | {"scale": 18},
        "changed": {"type": "long", "connect.name": "io.debezium.time.Timestamp"},
        "took": {"type": "long", "connect.name": "io.debezium.time.MicroDuration"},
        "day": "int",
        "y": "int",
    }
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    fastavro.writer(sink := io.BytesIO(), {"type": "record", "name": "E", "fields": fields}, events)
    return sink.getvalue()


def as_parquet(events):
    types = {
        "id": pa.uuid(),
        "shouted": pa.string(),
        "version": pa.float32(),
        "opens": pa.time32("ms"),
        "account": pa.decimal128(38, 0),
        "amount": pa.decimal128(38, 18),
        "changed": pa.timestamp("ms"),
        "took": pa.duration("us"),
        "day": pa.int32(),
        "y": pa.int8(),
    }
    pq.write_table(pa.Table.from_pylist(events, pa.schema(types)), sink := io.BytesIO())
    return sink.getvalue()


def run(*arguments):
    command = [COMMAND, "-q", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def predictions(model, asked):
    return list(map(float, run("predict", model, asked).split()))


def make_models(folder, scratch):
    cases = {
        "online": (PLAIN, plain_event, as_json_lines, ".jsonl", "sgd"),
        "exact": (EXACT, plain_event, as_json_lines, ".jsonl", "exact"),
        "named_label": (FLAT, plain_event, as_csv, ".csv", "sgd"),
        "typed_avro": (TYPED, typed_event, as_avro, ".avro", "sgd"),
        "typed_parquet": (TYPED, typed_event, as_parquet, ".parquet", "sgd"),
        "wrapped": (WRAPPED, wrapped_event, as_json_lines, ".jsonl", "sgd"),
    }
    expected = {}
    for name, (config, event, encode, suffix, solver) in cases.items():
        (config_path := scratch / "config.toml").write_text(config)
        (data := scratch / f"data{suffix}").write_bytes(encode([event() for _ in range(500)]))
        model, asked = folder / f"{name}.model", folder / f"{name}{suffix}"
        asked.write_bytes(encode([event() for _ in range(ASKED_ROWS)]))
        run("train", data, "-c", config_path, "--solver", solver, "-o", model)
        expected[name] = {"asked": asked.name, "predictions": predictions(model, asked)}
    return expected


@contextmanager
def started(*arguments):
    process = subprocess.Popen([COMMAND, "-q", *map(str, arguments)])
    try:
        yield
    finally:
        process.terminate()
        process.wait()


def read_topic(address, topic, partitions=1):
    """(partition, offset, value in base64) of every message."""
    consumer, found = Consumer({"bootstrap.servers": address, "group.id": "fixtures"}), []
    for partition in range(partitions):
        first, end = consumer.get_watermark_offsets(TopicPartition(topic, partition), 30)
        consumer.assign([TopicPartition(topic, partition, first)])
        for message in consumer.consume(end - first, 30) if end > first else ():
            found.append((partition, message.offset(), base64.b64encode(message.value()).decode()))
    consumer.close()
    return found


def make_pipeline(folder, scratch, address):
    config = f'name = "shop"\n[source]\ntopic = "sales"\nformat = "json"\n{WRAPPED}'
    config += "[sync]\nwarmup_s = 0.2\n"
    (folder / "pipeline.toml").write_text(config)
    kafka, path = f'[kafka]\n"bootstrap.servers" = "{address}"\n', scratch / "pipeline.toml"
    admin, producer = (kind({"bootstrap.servers": address}) for kind in (AdminClient, Producer))
    admin.create_topics([NewTopic("sales", 2)], request_timeout=90)["sales"].result()

    def publish(count):
        for n in range(count):
            value = json.dumps(wrapped_event()).encode() if n % 100 != 99 else b"damaged"
            producer.produce("sales", value, b"k%d" % n, n % 2, headers={"n": str(n)})
        producer.flush()

    def served():
        run("export", "-c", path, "-o", scratch / "served.model")
        status = json.loads(run("status", "-c", path, "--json"))
        counts = {name: status[name] for name in ("learned", "rejected")}
        return counts | {"predictions": predictions(scratch / "served.model", asked)}

    asked = folder / "wrapped.jsonl"
    path.write_text(f"{config}snapshot_mb = 0.001\n{kafka}")
    publish(300)
    with started("run", "-c", path):
        while not json.loads(run("status", "-c", path, "--json"))["learned"]:
            time.sleep(0.5)
        time.sleep(3)  # for the snapshot, and the commit that lists it
    path.write_text(config + kafka)
    for _ in range(2):
        publish(100)
        run("run", "-c", path, "--until-end")
    expected = {"before": served()}
    publish(100)
    sent = len(read_topic(address, "shop.updates"))
    with started("worker", "-c", path):
        while len(read_topic(address, "shop.updates")) == sent:
            time.sleep(0.5)
    publish(100)
    topics = {name: read_topic(address, f"shop.{name}") for name in ("model", "updates", "rejects")}
    described = admin.describe_topics(TopicCollection(["sales"]))["sales"].result()
    stored = topics | {"source_id": str(described.topic_id)}
    (folder / "topics.json.gz").write_bytes(gzip.compress(json.dumps(stored).encode(), mtime=0))
    run("record", "-c", path, "-o", folder / "sales.recording")
    with started("reducer", "-c", path):
        while served()["learned"] == expected["before"]["learned"]:
            time.sleep(0.5)
    return expected | {"after": served()}


def main(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory() as scratch,
        started("broker", "--port", port, "--dir", Path(scratch, "kafka")),
    ):
        expected = {"models": make_models(folder, Path(scratch))}
        expected["pipeline"] = make_pipeline(folder, Path(scratch), f"127.0.0.1:{port}")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
