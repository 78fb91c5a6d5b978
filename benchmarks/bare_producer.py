"""A bare client loop over ready bytes: `BROKER TOPIC PAYLOADS EVENTS`."""

import itertools
import marshal
import sys
from pathlib import Path

from confluent_kafka import Producer


def main(broker, topic, path, events):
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


if __name__ == "__main__":
    main(*sys.argv[1:])
