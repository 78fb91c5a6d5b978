"""The decision loop through simulated faults: clients retry, servers' clocks differ, producers
fail for good, and joiners die before or after they commit.
"""

import functools
import json
import random
from collections import Counter, defaultdict
from unittest import mock

import msgspec
from confluent_kafka import KafkaError, KafkaException

from streamgrad.config import parse_config
from streamgrad.consumers.join.checkpoints import Stored, as_offset, from_offset
from streamgrad.consumers.join.joins import Joins
from streamgrad.consumers.join.partitioning import murmur2
from streamgrad.consumers.join.window import RETRY_MS
from streamgrad.kafka import decisions
from streamgrad.kafka.decisions import DecisionLog
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import Fixed
from streamgrad.serving.requests import OutcomeRequest, RankRequest, RequestError
from testbed.learning import Learned, clicks, make_config

START_MS, PARTITIONS = 1_700_000_000_000, 2
WINDOW_MS, GRACE_MS = 32_000, 5000
_SKEW_MS, _LONGEST_QUEUED_MS = 1000, 1000  # together, well within the grace
CONFIG = """
source = { topic = "loop", format = "json" }
label.field = "y"
features.categorical = ["shop"]
model.loss = "%s"
join = { window_s = 32, early = %s }
"""


@functools.cache
def _model():
    return Learned(make_config(model={"bits": 8}, categorical=["shop"]), clicks(3000)).state


class _Message:
    def __init__(self, topic, value, key, time_ms):
        self.record = time_ms, key, value
        self.topic, self.value, self.key = (lambda: topic), (lambda: value), (lambda: key)
        self.timestamp = lambda: (1, time_ms)


class _Producer:
    """One that dies may have written what it reports as failed."""

    def __init__(self, world, on_delivery, error_cb, **_):
        self._world, self._on_delivery = world, on_delivery
        self._queue, self._is_dead = [], False

    def __len__(self):
        return len(self._queue)

    def produce(self, topic, value, key, timestamp):
        if self._is_dead:
            raise KafkaException(KafkaError(KafkaError._FATAL))
        self._queue.append((self._world.now_ms, _Message(topic, value, key, timestamp)))

    def poll(self, _):
        world = self._world
        while self._queue and not self._is_dead:
            if (
                world.strikes("slow write", 0.3)
                and world.now_ms - self._queue[0][0] < _LONGEST_QUEUED_MS
            ):
                return
            message, self._is_dead = self._queue[0][1], world.strikes("dead producer", 0.03)
            if not self._is_dead or world.strikes("written though failed", 0.5):
                world.logs[message.topic()][murmur2(message.key()) % PARTITIONS].append(
                    message.record
                )
            if not self._is_dead:
                self._on_delivery(None, self._queue.pop(0)[1])
        if self._is_dead:
            raise KafkaException(KafkaError(KafkaError._FATAL))

    def purge(self, **_):
        while self._queue:
            self._on_delivery(KafkaError(KafkaError._PURGE_QUEUE), self._queue.pop(0)[1])


class LoopWorld:
    def __init__(self, seed):
        self.random, self.happened = random.Random(seed), Counter()
        self.now_ms, self.is_rough = START_MS, True
        self.has_values, self.is_early = self.random.random() < 0.3, self.random.random() < 0.3
        self.config = parse_config(
            CONFIG % ("squared" if self.has_values else "logistic", json.dumps(self.is_early))
        )
        self.topics = self.config.names.loop_topics
        self.logs = {topic: [[] for _ in range(PARTITIONS)] for topic in self.topics}
        self.servers = [self._server(number) for number in range(2)]
        self.offsets, self.examples, self.answered = {}, Counter(), {}
        self._due = []
        self._restart_joiner()

    def strikes(self, fault, chance):
        if strikes := self.is_rough and self.random.random() < chance:
            self.happened[fault] += 1
        return strikes

    def run(self, turns=60):
        for turn in range(turns):
            self._pass(self.random.choice((10, 300, 900)))
            self._visit(turn)
            if self.random.random() < 0.1:
                for _ in range(12):
                    self._pass(900)
        self.is_rough = False
        for _ in range(120):
            self._pass(900)

    def _server(self, seed):
        skew_ms = self.random.randint(-_SKEW_MS, _SKEW_MS)
        log = DecisionLog(
            functools.partial(_Producer, self), self.config, lambda: (self.now_ms + skew_ms) / 1000
        )
        answerer = Answerer(Fixed(_model()), 0.3, log, seed, options_logged=0.0)
        return answerer, log

    def _pass(self, span_ms):
        self.now_ms += span_ms
        for due in [due for due in self._due if due[0] <= self.now_ms]:
            self._due.remove(due)
            try:
                due[1](self.random.choice(self.servers)[0])
            except RequestError:
                self.happened["refused outcome"] += 1
        for _, log in self.servers:
            log.poll()
        self._join_some()

    def _visit(self, turn):
        choose = self.random
        shops = [msgspec.Raw(b'{"shop":%d}' % n) for n in choose.sample(range(20), 3)]
        request = RankRequest(
            candidates=shops, k=choose.choice((1, 2)), id=choose.choice((None, f"id{turn}"))
        )
        answer = self.answered[turn] = choose.choice(self.servers)[0].rank(request)

        def retry(server):
            assert server.rank(request) == answer, "a retry got another answer"

        if request.id and self.strikes("retried request", 0.4):
            self._due.append((self.now_ms + choose.randrange(8000), retry))
        for _ in range(choose.choice((0, 0, 1, 2))):
            position = (
                None if self.strikes("careless outcome", 0.1) else choose.randint(1, request.k)
            )
            outcome = OutcomeRequest(
                id=answer.id, position=position, value=choose.choice((None, 2.0, 7.5))
            )
            due_ms = self.now_ms + int(choose.expovariate(1 / 15_000) % 40_000)
            for _ in range(1 + self.strikes("retried outcome", 0.2)):
                self._due.append((due_ms, lambda server, outcome=outcome: server.outcome(outcome)))

    def _restart_joiner(self):
        states = {}
        for number in range(PARTITIONS):
            bounds = [(0, len(self.logs[topic][number])) for topic in self.topics]
            states[number], _ = from_offset(
                "", *self.offsets.get(number, (-1, None)), Stored(*bounds, "id")
            )
        self._joins, self._unsent = Joins(self.config, states), Counter()

    def _join_some(self):
        quiet, at_end = {}, {}
        for place, join in self._joins.joins.items():
            for topic, reader in zip(self.topics, (join.decisions, join.outcomes), strict=True):
                log, start = self.logs[topic][place.partition], reader.next_offset
                count = self.random.choice((0, 1, 5, 99)) if self.is_rough else len(log)
                if records := [
                    (n, *record) for n, record in enumerate(log[start : start + count], start)
                ]:
                    reader.add(records, 0)
                at_end[place, topic] = reader.next_offset == len(log)
            quiet |= {place: self.now_ms} if at_end[place, self.topics[1]] else {}
        # The shares that correct for late outcomes are by chance, so here they are left at one.
        with mock.patch("streamgrad.consumers.join.joins.correct"):
            released = self._joins.release(
                self.now_ms, quiet, lambda place: at_end[place, self.topics[0]]
            )
        for _, key, examples in (
            decision for labelled in released.values() for decision in labelled
        ):
            self._unsent.update((key, example) for example in examples)
        if not self.strikes("commit put off", 0.5):
            self.examples += self._unsent
            self._unsent = Counter()
            self.offsets = {
                number: as_offset(states, "id") for number, states in self._joins.states().items()
            }
        if self.strikes("joiner killed", 0.1):
            self._restart_joiner()

    def offline_join(self):
        """By decision and shop: the label; or None, if the decision has an unclear outcome."""
        outcomes, labels, seen_ms = defaultdict(list), {}, {}
        for time_ms, key, value in (record for log in self.logs[self.topics[1]] for record in log):
            outcomes[key].append((time_ms, json.loads(value)))
        for time_ms, key, value in (record for log in self.logs[self.topics[0]] for record in log):
            if abs(time_ms - seen_ms.setdefault(key, time_ms)) > RETRY_MS:
                raise AssertionError("a retry came too late for this check")
            events = json.loads(value)["events"]
            if (key, events[0]["shop"]) in labels:
                self.happened["decision written twice"] += 1
                continue
            near = [o for when_ms, o in outcomes[key] if abs(when_ms - time_ms) <= WINDOW_MS]
            worth = {
                o.get("position", 1): o.get("value", 1) if self.has_values else 1 for o in near
            }
            is_unclear = len(events) > 1 and any("position" not in outcome for outcome in near)
            self.happened["unclear decision"] += is_unclear
            for position, event in enumerate(events, 1):
                labels[key, event["shop"]] = None if is_unclear else worth.get(position, 0)
        return labels

    def check(self):
        expected, totals, rows = self.offline_join(), Counter(), Counter()
        for (key, example), count in self.examples.items():
            event = json.loads(example)
            totals[key, event["shop"]] += count * event["y"]
            rows[key, event["shop"]] += count
        assert {key for key, _ in expected} == {a.id.encode() for a in self.answered.values()}, (
            "a decision was lost"
        )
        for place, label in expected.items():
            if label is not None:
                assert rows[place] >= 1 if self.is_early else rows[place] == 1, "not one example"
                assert totals[place] == label, "an example has the wrong label"
            elif not self.is_early:
                assert not rows[place], "an unclear decision was labelled"
        self.happened["late positive"] += sum(count > 1 for count in rows.values())


def simulate_loop(seed):
    """Give what happened, counted by kind."""
    with mock.patch.object(decisions.log, "disabled", True):
        (world := LoopWorld(seed)).run()
    world.check()
    return world.happened
