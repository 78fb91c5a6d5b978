"""The closed loop in one process and on a simulated clock: users, a server, the join, a learner."""

import threading
from collections import deque

import msgspec

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.config import parse_config
from streamgrad.consumers.join.early import Rates
from streamgrad.consumers.join.joins import Joins, StageState
from streamgrad.consumers.join.window import Checkpoint
from streamgrad.features.stages import Stages
from streamgrad.producers.simulators import SIMULATORS
from streamgrad.serving.answering import Answerer
from streamgrad.serving.requests import OPERATIONS
from streamgrad.training.online.rounds import Rounds
from testbed.learning import as_slice

START_MS = 1_700_000_000_000
FROM_THE_START = [StageState(Checkpoint(0, 0, 0), Rates())]


class MemoryJoin:
    """Takes records as a server's log does, and joins them in one partition."""

    decisions, outcomes, seen = "decisions", "outcomes", None

    def __init__(self, config):
        self.now_ms, self.joins = START_MS, Joins(config, {0: FROM_THE_START})
        self._unread, self._counts = {self.decisions: [], self.outcomes: []}, {}

    def write(self, topic, id_, record, time_ms=None):
        offset = self._counts[topic] = self._counts.get(topic, -1) + 1
        self._unread[topic].append((offset, time_ms or self.now_ms, id_.encode(), record))
        return True

    def examples(self):
        for topic, records in self._unread.items():
            for join in self.joins.joins.values() if records else ():
                getattr(join, topic).add(records, 0)
            self._unread[topic] = []
        released = self.joins.release(
            self.now_ms, dict.fromkeys(self.joins.joins, self.now_ms), lambda _: True
        )
        return [example for _, _, examples in released.get(0, ()) for example in examples]


class Learner:
    """Its `state` has all that it was given."""

    def __init__(self, config):
        self.lock, self._rounds = threading.Lock(), Rounds(config, 1)
        self.state, self._stages = self._rounds.model, Stages(self._rounds.model.spec, True)
        self._decoder = JsonDecoder(self.state.spec.tree())

    def learn(self, examples):
        if examples:
            self._rounds.learn(as_slice(self._stages.apply(self._decoder.decode(examples))))
            self._rounds.finish()


class DecisionLoop:
    """Visits come a millisecond apart, so the simulators' window of a second is 1,000 of them."""

    def __init__(self, name, seed=0, shift_at=None, explore=None, options_logged=None):
        make_simulator, make_config = SIMULATORS[name]
        self.config = parse_config(make_config(name, "", True))
        self.simulator, self.learner = make_simulator(seed, shift_at), Learner(self.config)
        self.join, self.examples, serve = (
            MemoryJoin(self.config),
            deque(maxlen=0),
            self.config.serve,
        )
        explore = serve.explore if explore is None else explore
        self._answerer = Answerer(
            self.learner, explore, self.join, seed, options_logged or serve.options_logged
        )

    def ask(self, path, request):
        decoded = msgspec.json.decode(msgspec.json.encode(request), type=OPERATIONS[path][0])
        return msgspec.to_builtins(getattr(self._answerer, path[1:])(decoded))

    def play(self, count, learns=True):
        visits = []
        for number in range(1, count + 1):
            self.join.now_ms += 1
            visits.append(self.simulator.visit(self.ask))
            for outcome in visits[-1].outcomes:
                self.ask("/outcome", outcome)
            if number % 250 == 0:
                self.examples += (examples := self.join.examples())
                self.learner.learn(examples if learns else [])
        return visits


def shares_of_oracle(visits):
    """The server's, and the baseline's."""
    gain, oracle, baseline = (sum(column) for column in list(zip(*visits, strict=True))[:3])
    return gain / oracle, baseline / oracle
