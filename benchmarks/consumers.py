"""Plain consumers to compare with: `python -m benchmarks.consumers KIND CONFIG EVENTS`."""

import gc
import io
import json
import sys
import tomllib
from pathlib import Path

from confluent_kafka import Consumer, Message, TopicPartition

# The best that we found for a bare client.
FETCHING = {"fetch.max.bytes": 1 << 20, "queued.min.messages": 5000, "fetch.queue.backoff.ms": 1}


def payload_batches(config, events):
    consumer, topic = (
        Consumer(config["kafka"] | FETCHING | {"group.id": "bare"}),
        config["source"]["topic"],
    )
    partitions = consumer.list_topics(topic).topics[topic].partitions
    consumer.assign([TopicPartition(topic, number, 0) for number in partitions])
    while events > 0:
        payloads = list(map(Message.value, consumer.consume(min(events, 1500), 0.02)))
        events -= len(payloads)
        yield payloads
    consumer.close()


def read_only(config, events):
    for _ in payload_batches(config, events):
        pass


def vowpal_binding(config, events):
    import fastavro
    import vowpalwabbit

    schema, features = (
        fastavro.parse_schema(json.loads(config["source"]["schema"])),
        config["features"],
    )
    numbers, categories = features["numeric"], features["categorical"]
    model = vowpalwabbit.Workspace(f"--quiet --loss_function logistic -b {config['model']['bits']}")
    for payloads in payload_batches(config, events):
        for payload in payloads:
            event = fastavro.schemaless_reader(io.BytesIO(payload), schema)
            parts = [f"{name}:{event[name]}" for name in numbers if event[name] is not None]
            parts += [name + event[name] for name in categories if event[name] is not None]
            model.learn(f"{2 * event['y'] - 1} | {' '.join(parts)}")


if __name__ == "__main__":
    gc.disable()
    kind, config_path, events = sys.argv[1:]
    {"read-only": read_only, "binding": vowpal_binding}[kind](
        tomllib.loads(Path(config_path).read_text()), int(events)
    )
