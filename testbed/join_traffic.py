"""Seeded decisions and outcomes, the offline join of them, and a join that is killed meanwhile."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from random import Random

from confluent_kafka import Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec

from streamgrad.config import load_config
from streamgrad.consumers.join.service import ensure_join_topics
from streamgrad.kafka.cluster import Cluster

WINDOW_MS, GRACE_MS = 2000, 500
CONFIG = """\
name = "{name}"
[kafka]
"bootstrap.servers" = "{broker}"
"session.timeout.ms" = 1500
"heartbeat.interval.ms" = 100
[source]
topic = "{name}"
format = "json"
[label]
field = "clicked"
[features]
categorical = ["user", "item"]
[join]
window_s = 2.0
grace_s = 0.5
partitions = 4
"""


def draw_traffic(count, results, start_ms, span_ms, seed=0):
    """Decisions and outcomes as (time, key, value), in order. Some are early, twice or too late."""
    random, decisions, outcomes = Random(seed), [], []
    for number in range(count):
        key, time_ms = f"{random.getrandbits(128):032x}", start_ms + number * span_ms // count
        events = [
            {"n": number, "user": random.randrange(9999), "item": f"phone {at}", "price": 19.5}
            for at in range(results)
        ]
        decisions.append((time_ms, key, json.dumps({"id": key, "version": 1, "events": events})))
        for _ in range(random.choices((0, 1, 2), (80, 17, 3))[0]):
            outcome = {"id": key, "position": random.randint(1, results)}
            delay_ms = random.randint(-WINDOW_MS // 10, WINDOW_MS * 5 // 4)
            outcomes.append((time_ms + delay_ms, key, json.dumps(outcome)))
    return decisions, sorted(outcomes)


def offline_join(decisions, outcomes):
    by_key, examples = defaultdict(list), Counter()
    for time_ms, key, value in outcomes:
        by_key[key].append((time_ms, json.loads(value)["position"]))
    for time_ms, key, value in decisions:
        clicked = {at for when, at in by_key[key] if abs(when - time_ms) <= WINDOW_MS}
        for at, event in enumerate(json.loads(value)["events"], 1):
            examples[key, json.dumps(event | {"clicked": int(at in clicked)})] += 1
    return examples


class JoinRig:
    def __init__(self, name, broker, folder):
        self.name, self.broker, self.folder = name, broker, folder
        self.config_path = folder / f"{name}.toml"
        self.config_path.write_text(CONFIG.format(name=name, broker=broker))
        self.cluster = Cluster({"bootstrap.servers": broker})
        ensure_join_topics(self.cluster, load_config(self.config_path))
        self._producer = self.cluster.producer(**{"linger.ms": 5})

    def write(self, kind, records):
        for number, (time_ms, key, value) in enumerate(records, 1):
            self._producer.produce(f"{self.name}.{kind}", value, key, timestamp=time_ms)
            if number % 10_000 == 0:
                self._producer.flush()
        self._producer.flush()

    def read(self, topic, isolation="read_committed"):
        """All of a topic, as (time, key, value)."""
        settings = {"isolation.level": isolation, "enable.partition.eof": True}
        consumer = Consumer({"bootstrap.servers": self.broker, "group.id": self.name} | settings)
        partitions, records = self.cluster.partitions([topic]), []
        consumer.assign([TopicPartition(*partition, 0) for partition in partitions])
        unread = {partition.number for partition in partitions}
        while unread:
            for m in consumer.consume(5000, 0.05):
                if not m.error():
                    records.append((m.timestamp()[1], m.key().decode(), m.value()))
                elif m.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(m.partition())
        consumer.close()
        return records

    def examples(self, topic=None):
        records = self.read(topic or self.name)
        return Counter((key, json.dumps(json.loads(value))) for _, key, value in records)

    def expected(self):
        return offline_join(*(self.read(f"{self.name}.{k}") for k in ("decisions", "outcomes")))

    def command(self, *flags):
        return [sys.executable, "-m", "streamgrad", "join", f"--config={self.config_path}", *flags]

    def join_through_kills(self, kills, seed=0):
        """Feed two joiners, and kill one after another as it writes. Then join what is left."""
        random, is_over = Random(seed), threading.Event()
        feeder = threading.Thread(target=self._feed, args=(is_over, seed))
        feeder.start()
        joiners = [self._start(number) for number in range(2)]
        try:
            for kill in range(kills):
                victim = random.randrange(2)
                self._freeze_in_transaction(*joiners[victim])
                joiners[victim][0].kill()
                joiners[victim][0].wait()
                joiners[victim] = self._start(2 + kill)
            while self._has_open_transaction():
                time.sleep(0.1)
            is_over.set()
            feeder.join()
            subprocess.run(self.command("--until-end"), check=True, capture_output=True)
        finally:
            is_over.set()
            for process, _ in joiners:
                process.kill()
                process.wait()

    def _start(self, number):
        log_path = self.folder / f"joiner{number}.log"
        with log_path.open("w") as log:
            return subprocess.Popen(self.command(), stdout=log, stderr=log), log_path

    def _has_open_transaction(self):
        asked = {TopicPartition(self.name, number): OffsetSpec.latest() for number in range(4)}
        ends = {p: end.result().offset for p, end in self.cluster.admin.list_offsets(asked).items()}
        stable = self.cluster.end_offsets((p.topic, p.partition) for p in ends)
        return any(end > stable[p.topic, p.partition] for p, end in ends.items())

    def _freeze_in_transaction(self, process, log_path):
        deadline, was_settled = time.monotonic() + 120, False
        while process.poll() is None and time.monotonic() < deadline:
            if "Joining" not in log_path.read_text():
                time.sleep(0.05)
            elif not self._has_open_transaction():
                was_settled = True
            elif was_settled:
                process.send_signal(signal.SIGSTOP)
                time.sleep(0.1)
                if self._has_open_transaction():
                    return
                process.send_signal(signal.SIGCONT)
        raise RuntimeError(f"the joiner does no work: {log_path.read_text()}")

    def _feed(self, is_over, seed):
        """Outcomes go a window ahead of decisions, so that no pause here can change a label."""
        time_ms, waiting, outcomes = int(1000 * time.time()) - 86_400_000, [], []
        while not is_over.wait(0.05) or waiting:
            if not is_over.is_set():
                drawn = draw_traffic(40, 1 + time_ms % 3, time_ms, GRACE_MS, seed + time_ms)
                waiting, outcomes = waiting + drawn[0], sorted(outcomes + drawn[1])
            time_ms += GRACE_MS
            written_ms = time_ms - WINDOW_MS // 10
            self.write("outcomes", [record for record in outcomes if record[0] < written_ms])
            self.write("decisions", [r for r in waiting if r[0] < written_ms - WINDOW_MS])
            outcomes = [record for record in outcomes if record[0] >= written_ms]
            waiting = [record for record in waiting if record[0] >= written_ms - WINDOW_MS]
