"""`score`: its rate beside a loop that only copies, its delay, and kills."""

import argparse
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.harness import print_header, print_row
from streamgrad.kafka.broker import LocalBroker
from streamgrad.kafka.transactions import transactional_producer
from testbed.scored_topic import PARTITIONS, ScoredTopic


def copy_in_transactions(topic):
    cluster, output, left = topic.cluster, f"{topic.name}-copy", topic.asked
    cluster.ensure_topic(output, PARTITIONS, {})
    producer = transactional_producer(cluster, output)
    with closing(cluster.consumer(output)) as consumer:
        consumer.assign([TopicPartition(topic.source, number, 0) for number in range(PARTITIONS)])
        while left:
            producer.begin_transaction()
            began_s = time.monotonic()
            while left and time.monotonic() - began_s < 0.5:
                for message in (messages := consumer.consume(min(left, 1500), 0.01)):
                    try:
                        producer.produce(
                            output, message.value(), message.key(), message.partition()
                        )
                    except BufferError:
                        producer.flush()
                        producer.produce(
                            output, message.value(), message.key(), message.partition()
                        )
                left -= len(messages)
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()


def rate(topic, events):
    topic.ask(events)
    topic.writer.confirm()
    print_header(f"{events:,} events", "wall s", "events a second")
    for name, work in {
        "a bare loop, in this process": lambda: copy_in_transactions(topic),
        "`score`, with its start-up": lambda: topic.run(*topic.command, "--until-end"),
    }.items():
        began_s = time.monotonic()
        work()
        print_row(name, f"{(took_s := time.monotonic() - began_s):.2f}", f"{events / took_s:,.0f}")


def delay(topic, _, seconds=12):
    """From publishing an event until a reader of committed messages has its prediction."""
    topic.start(*topic.command)
    sent_s, delays = [], []

    def publish():
        began_s = time.monotonic()
        for tick in range(100 * seconds):
            time.sleep(max(began_s + tick / 100 - time.monotonic(), 0))
            sent_s.append(time.monotonic())
            topic.ask(100)

    with closing(topic.cluster.consumer("timing")) as consumer:
        consumer.assign([TopicPartition(topic.output, number, 0) for number in range(PARTITIONS)])
        time.sleep(4)
        threading.Thread(target=publish).start()
        while len(delays) < 10_000 * seconds:
            messages, now_s = consumer.consume(2000, 0.005), time.monotonic()
            delays += [now_s - sent_s[int(message.key()) // 100] for message in messages]
    print_header("at 10,000 events a second", "median", "p99")
    print_row("delay, s", *(f"{value:.3f}" for value in np.quantile(delays, [0.5, 0.99])))


def kills(topic, events):
    topic.score_through_kills(events, kills=20)
    print(f"Through 20 kills, each of {len(topic.check_scored()):,} events was scored once.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rate, delay, kills)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--events", type=int, default=2_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder, "kafka")) as broker:
        for name in options.parts:
            with ScoredTopic(name, broker.address, Path(folder)) as scored:
                parts[name](scored, options.events)
