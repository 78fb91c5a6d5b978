"""Bare client loops over ready bytes, for `benchmarks.publishing` to compare with."""

import gc
import itertools
import marshal
import sys
import tomllib
from pathlib import Path

from confluent_kafka import Producer

from benchmarks.consumers import payload_batches


def produce(broker, topic, path, events):
    ready = marshal.loads(Path(path).read_bytes())
    # As durable as streamgrad's, and otherwise as quick as the client gets.
    settings = {"acks": "all", "enable.idempotence": True, "delivery.report.only.error": True}
    producer = Producer({"bootstrap.servers": broker, "log_level": 0, **settings})
    for payload in itertools.islice(itertools.cycle(ready), int(events)):
        while True:
            try:
                producer.produce(topic, payload)
                break
            except BufferError:
                producer.poll(0.005)
    producer.flush()


def consume(config_path, output, events):
    with open(output, "wb") as file:
        for payloads in payload_batches(tomllib.loads(Path(config_path).read_text()), int(events)):
            file.write(b"".join(payloads))


if __name__ == "__main__":
    gc.disable()
    {"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
