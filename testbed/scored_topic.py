"""A topic that `score` works through, and the check that each of its events was scored once."""

import json
import random
import signal
import time

from confluent_kafka import Message

from streamgrad.kafka.writer import Writer
from testbed.counted_pipeline import SESSION_TIMEOUT_S, CountedPipeline, payloads
from testbed.pipeline import wait_for

PARTITIONS = 4


class ScoredTopic(CountedPipeline):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.source, self.output, self.asked = f"{self.name}-in", f"{self.name}-out", 0
        self.add_events(1000)
        self.run("run", "--until-end")
        self._cluster = self.cluster
        for topic in (self.source, self.output):
            self._cluster.ensure_topic(topic, PARTITIONS, {})
        self.writer = Writer(self._cluster, self.source, **{"linger.ms": 5})
        self.command = "score", "--from", self.source, "--to", self.output, "--keep", "id"

    def ask(self, count):
        ids = range(self.asked, self.asked + count)
        self.writer.send(payloads(ids), (b"%d" % id_ for id_ in ids))
        self.asked += count

    def written(self):
        return sum(self._cluster.end_offsets(self._cluster.partitions([self.output])).values())

    def score_through_kills(self, events, kills, seed=0):
        """Each kill comes amid a backlog. Every third time, the other scorer is frozen as well."""
        choose, scorers = random.Random(seed), [self.start(*self.command) for _ in range(2)]
        for kill in range(kills):
            before = self.written()
            self.ask(events // kills)
            wait_for(lambda before=before: self.written() > before)
            self.ask(1000)
            time.sleep(choose.uniform(0, 0.1))
            scorers[kill % 2].kill()
            scorers[kill % 2] = self.start(*self.command)
            if kill % 3 == 0:
                scorers[1 - kill % 2].send_signal(signal.SIGSTOP)
                time.sleep(SESSION_TIMEOUT_S + 1)
                scorers[1 - kill % 2].send_signal(signal.SIGCONT)
        self.writer.confirm()
        self.run(*self.command, "--until-end")
        assert [scorer.poll() for scorer in scorers] == [None, None], "a scorer failed"

    def check_scored(self):
        messages = self.messages(self.output)
        found = json.loads(b"[%b]" % b",".join(map(Message.value, messages)))
        ids = [record["id"] for record in found]
        assert sorted(ids) == list(range(self.asked)), "the events were not each scored once"
        assert ids == list(map(int, map(Message.key, messages)))
        assert [r["partition"] for r in found] == list(map(Message.partition, messages))
        return found
