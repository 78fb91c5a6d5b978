"""The join's speed beside a plain Python one, and its output through kills."""

import argparse
import json
import secrets
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.harness import measure_json
from streamgrad.kafka.broker import LocalBroker
from testbed.join_traffic import WINDOW_MS, JoinRig, draw_traffic


@contextmanager
def scratch_broker(address):
    """A folder, and the given broker or a throwaway one."""
    with tempfile.TemporaryDirectory() as folder:
        if address:
            yield Path(folder), address
        else:
            with LocalBroker(Path(folder)) as broker:
                yield Path(folder), broker.address


def plain_join(rig, decisions, outcomes):
    """One message at a time, with no transactions and no recovery. Gives the count of positives."""
    consumer = Consumer(
        {"bootstrap.servers": rig.broker, "group.id": "plain", "fetch.queue.backoff.ms": 5}
    )
    producer = Producer({"bootstrap.servers": rig.broker})
    topics = [f"{rig.name}.decisions", f"{rig.name}.outcomes"]
    consumer.assign([TopicPartition(*p, 0) for p in rig.cluster.partitions(topics)])
    waiting, clicks, positives = [], defaultdict(list), 0
    for _ in range(decisions + outcomes):
        message = consumer.poll()
        record, time_ms = json.loads(message.value()), message.timestamp()[1]
        if message.topic() == topics[0]:
            waiting.append((time_ms, record))
        else:
            clicks[record["id"]].append((time_ms, record["position"]))
    for time_ms, record in waiting:
        clicked = {at for when, at in clicks[record["id"]] if abs(when - time_ms) <= WINDOW_MS}
        positives += len(clicked)
        for at, event in enumerate(record["events"], 1):
            example = json.dumps(event | {"clicked": int(at in clicked)})
            while len(producer) > 90_000:
                producer.poll(0.01)
            producer.produce(f"{rig.name}.plain", example, record["id"])
            producer.poll(0)
    producer.flush()
    consumer.close()
    return positives


def measure_speed(rig, count, results):
    decisions, outcomes = draw_traffic(count, results, int(1000 * time.time()) - 10**7, count // 20)
    rig.write("decisions", decisions)
    rig.write("outcomes", outcomes)
    rig.cluster.ensure_topic(f"{rig.name}.plain", 4, {})
    usage, counts = measure_json(*rig.command("--until-end", "--json"))
    ours_s = usage.cpu_s
    began_s = time.process_time()
    positives = plain_join(rig, len(decisions), len(outcomes))
    plain_s = time.process_time() - began_s
    if (counts["joined"], counts["positive"]) != (count, positives):
        raise SystemExit(f"the joins disagree: {counts}, against {positives} positives")
    print(
        f"{count:,} decisions of {results}: {count / ours_s:,.0f} a CPU-second with start-up "
        f"({count * results / ours_s:,.0f} examples); plain Python {count / plain_s:,.0f}; "
        f"{plain_s / ours_s:.1f}x"
    )


def check_kills(rig, kills):
    rig.join_through_kills(kills)
    examples, expected = rig.examples(), rig.expected()
    aborted = len(rig.read(rig.name, "read_uncommitted")) - examples.total()
    print(
        f"{kills} kills: {examples.total():,} examples, {aborted:,} more in aborted transactions; "
        f"{(expected - examples).total()} missing and {(examples - expected).total()} extra"
    )
    if examples != expected:
        raise SystemExit("the output differs from the offline join")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1_000_000, help="0 to skip the speed")
    parser.add_argument("--kills", type=int, default=20, help="0 to skip them")
    parser.add_argument("--broker", help="HOST:PORT of one to leave topics on")
    options = parser.parse_args()
    with scratch_broker(options.broker) as (folder, broker):
        for results in (1, 10) if options.decisions else ():
            rig = JoinRig(f"join{secrets.token_hex(4)}", broker, folder)
            measure_speed(rig, options.decisions // results, results)
        if options.kills:
            check_kills(JoinRig(f"join{secrets.token_hex(4)}", broker, folder), options.kills)


if __name__ == "__main__":
    main()
