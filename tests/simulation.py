"""A seeded fault simulation of the real worker, reducer, server and rollback logic.

`simulate(seed)` runs a rough spell and then a calm one, and raises if a promise is broken.
"""

import functools
import random
from collections import Counter
from contextlib import contextmanager, suppress
from unittest import mock

import msgspec
import numpy as np
from msgspec.structs import replace

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.config import Config
from streamgrad.errors import ModelError, Unavailable
from streamgrad.events.paths import FieldTree
from streamgrad.features.layout import table_size
from streamgrad.features.spec import Spec
from streamgrad.learners.linear.rates import first_tuning
from streamgrad.model.merge import CHANGE
from streamgrad.model.records import Costs, Guard, Partial, Partition, Progress, Span
from streamgrad.protocol import reducer_loop, snapshots
from streamgrad.protocol.chunks import split
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.reducer_loop import ReducerLoop, ReducerPorts
from streamgrad.protocol.rollback import Attempt, restorable_versions
from streamgrad.protocol.worker_loop import WorkerLoop, WorkerPorts
from streamgrad.serving.served_model import ServedModel
from tests.auditor import Auditor
from tests.counting import MODEL, RATE, slots_of
from tests.simulated_kafka import (
    TOPIC,
    Event,
    Killed,
    SimulatedLog,
    SimulatedRejects,
    SimulatedSource,
    SimulatedTopics,
    Stored,
)

ROUGH_TURNS = 130
CALM_ROUNDS = 100
MAX_PARTITIONS = 4


@functools.cache
def make_config(warms_up, interval_s):
    tables = {
        "source": {"topic": TOPIC, "format": "json", "stop_after_rejects": 0},
        "label": {"field": "y"},
        "features": {"categorical": ["id", "partition"]},
        "model": MODEL | {"bits": 9, "scaling": warms_up},
        "sync": {"interval_s": interval_s, "warmup_s": 0.3, "snapshots_kept": 3}
        | {"snapshot_mb": 0.002, "rollback_s": 20},
    }
    return msgspec.convert(tables, Config)


@functools.cache
def distinct_slots():
    """Values of each field whose weights do not collide, with those weights."""
    spec, owners = Spec.of(make_config(False, 1)), {}
    for field, count in (("partition", MAX_PARTITIONS), ("id", 2000)):
        slots = slots_of(spec, [b'{"%s": %d}' % (field.encode(), n) for n in range(count)])
        for value, slot in enumerate(slots.tolist()):
            owners.setdefault(slot, (field, value))
    partitions = [slot for slot, (field, _) in owners.items() if field == "partition"]
    assert len(partitions) == MAX_PARTITIONS
    return partitions, [(value, slot) for slot, (field, value) in owners.items() if field == "id"]


class Actor:
    """A process. After a kill it starts anew; while it is frozen it gets no turn."""

    def __init__(self, world):
        self.world, self.is_busy, self.frozen_turns = world, False, 0
        self.start()

    def turn(self):
        self.is_busy = True
        try:
            with suppress(Unavailable):
                self.step()
            self.check()
        except Killed:
            self.start()
        finally:
            self.is_busy = False

    def check(self):
        if self.loop.follower.state:
            self.world.auditor.check(self.loop.follower.state)


class WorkerActor(Actor):
    def start(self):
        world = self.world
        self.source = SimulatedSource(world, world.decoder)
        ports = WorkerPorts(
            source=self.source,
            topics=SimulatedTopics(world),
            rejects=SimulatedRejects(world),
            **world.common_ports(),
        )
        self.loop = WorkerLoop(world.config, ports)
        world.needs_rebalance = True

    def step(self):
        self.loop.step(self.world.now_s)

    def garble_next_partial(self):
        if (worker := self.loop.worker) is None or "cut" in vars(worker):
            return

        def garbled(*arguments):
            del worker.cut
            cut = worker.cut(*arguments)
            cut.changes["weight"] = np.nan
            return cut

        worker.cut = garbled


class ReducerActor(Actor):
    leads = True

    def start(self):
        topics = SimulatedTopics(self.world, may_lag=bool(self.world.auditor.versions))
        ports = ReducerPorts(
            topics=topics, is_leader=lambda: self.leads, **self.world.common_ports()
        )
        self.loop = ReducerLoop(self.world.config, ports)

    def step(self):
        for _ in range(3):
            self.loop.step(self.world.now_s)


class ServerActor(Actor):
    def start(self):
        self.served, self.attempt = ServedModel(SimulatedLog(self.world, "model")), None

    def step(self):
        self.served.catch_up()
        if (head := self.served.latest_head) is None:
            return
        self.world.auditor.check(self.served.state, head.good_version)
        self.world.happened["server held"] += head.held_reason is not None
        if self.attempt and not self.attempt.result:
            try:
                self.attempt.step(head)
            except ModelError:
                assert self.wanted not in restorable_versions(head)
                self.attempt = None

    def check(self):
        assert not (self.served.state and self.served.state.head.held_reason)

    def ask_for_rollback(self):
        if head := self.served.latest_head:
            world = self.world
            self.wanted = world.random.choice([None, *sorted(restorable_versions(head)) * 3])
            self.attempt = Attempt(self.wanted, SimulatedLog(world, "updates"), world.new_id)


class World:
    def __init__(self, seed):
        self.random = choose = random.Random(seed)
        self.happened = Counter()
        self.config = make_config(choose.random() < 0.2, choose.choice((0.01, 0.3)))
        spec = Spec.of(self.config)
        self.decoder = JsonDecoder(FieldTree(spec.fields))
        self.now_s, self.is_rough, self.needs_rebalance = 1000.0, True, True
        self.health = "good"  # as the guard is made to see it; or "suspect", or "bad"
        self.logs = {"model": Stored(), "updates": Stored()}
        self.incarnations = {"first": [Stored() for _ in range(choose.randint(1, 3))]}
        self.late_writes, self.rejected = [], set()
        partition_slots, ids = distinct_slots()
        self._ids = iter(ids)
        self.auditor = Auditor(self, table_size(spec), partition_slots)
        self._chunk_bytes = choose.choice((300, 700, 100_000))
        self._roughness = choose.choice((0.003, 0.01, 0.03))
        # Each seed leaves out some kinds of fault, so that the others go deep.
        self._faults = [fault for fault in FAULTS if choose.random() < 0.6] or FAULTS
        self.workers = [WorkerActor(self) for _ in range(choose.randint(1, 3))]
        self.reducers = [ReducerActor(self) for _ in range(choose.randint(1, 2))]
        self.server = ServerActor(self)
        self.actors = [*self.workers, *self.reducers, self.server]

    @property
    def source(self):
        return next(reversed(self.incarnations.values()))

    def new_id(self):
        return self.random.randbytes(16)

    def common_ports(self):
        logs = {"updates": SimulatedLog(self, "updates"), "model_log": SimulatedLog(self, "model")}
        return logs | {"new_id": self.new_id, "chunk_bytes": self._chunk_bytes}

    def fetch_size(self):
        return self.random.randint(0, 4) if self.is_rough else 1000

    def strikes(self, fault, chance):
        if strikes := self.is_rough and self.random.random() < chance:
            self.happened[fault] += 1
        return strikes

    def interrupt(self, place=None):
        """Inside a call to Kafka, the caller may be passed by others, fail, or die."""
        chance = self._roughness * (4 if place else 1)
        if not self.is_rough or self.random.random() >= chance:
            return
        fault = self.random.choice(("pause", "pause", "failure", "kill"))
        self.happened[f"{fault} at {place or 'read'}"] += 1
        if fault == "failure":
            raise Unavailable("simulated")
        if fault == "kill":
            raise Killed
        for _ in range(self.random.randint(1, 12)):
            self._take_turn()

    def write(self, name, message):
        self.logs[name].items.append(message)
        if name == "model":
            self.auditor.see(message)
        return len(self.logs[name].items) - 1

    def publish(self, number, kind):
        if (next_id := next(self._ids, None)) is None:
            return
        label = b"1" if kind == "good" else b"null"
        payload = b'{"id": %d, "partition": %d, "y": %s}' % (next_id[0], number, label)
        event = Event(kind, payload if kind in ("good", "bad") else None, next_id[1])
        self.source[number].items.append(event)

    def judged(self, commit, parent, is_enabled):
        """Stands in for the guard's statistics, which need thousands of events."""
        head = commit.head
        trusted = head.version if self.health == "good" else head.guard.trusted_version
        held = {"held_reason": "cost_diverged", "good_version": trusted}
        verdict = held if self.health == "bad" else {"held_reason": None}
        return replace(head, guard=Guard(trusted_version=trusted), **verdict)

    def run_rough(self):
        if self.strikes("partial of a deleted model", 0.1):
            self._leave_old_partial()
        self._turns_left = ROUGH_TURNS
        while self._turns_left > 0:
            self._take_turn()

    def run_calm(self, rounds=CALM_ROUNDS):
        """Progress must resume, and all must come to agree."""
        self.is_rough, self.needs_rebalance = False, True
        while self.late_writes:
            self.land_late_write()
        for number, reducer in enumerate(self.reducers):
            reducer.leads = number == 0
        for actor in self.actors:
            actor.frozen_turns = 0
        for _ in range(rounds):
            self.now_s += 1
            self._rebalance_if_needed()
            for actor in self.actors:
                actor.turn()
            if self._is_settled():
                return
        raise AssertionError("progress did not resume")

    def check_new_reader(self):
        reader = ModelFollower(SimulatedLog(self, "model"))
        reader.catch_up()
        self.auditor.check(reader.state, -1)
        for version in restorable_versions(reader.state.head):
            self.auditor.check(reader.load_version(version).state, version)
        copies = (k.commit_bytes_at_write > k.commit_bytes for k in reader.state.head.snapshots)
        self.happened["snapshot copied"] += any(copies)

    def _take_turn(self):
        choose = self.random
        self._turns_left -= 1
        self.now_s += choose.choice((0.01, 0.05, 0.3))
        if choose.random() < 0.5:
            kind = choose.choice(["good"] * 7 + ["bad", "tombstone", "marker"])
            self.publish(choose.randrange(len(self.source)), kind)
        if choose.random() < 0.1:
            fault = choose.choice(self._faults)
            self.happened[fault.__name__.replace("_", " ")] += 1
            fault(self)
        if self.late_writes and choose.random() < 0.15:
            self.land_late_write()
        self._rebalance_if_needed()
        actor = choose.choice(self.actors)
        if actor.frozen_turns:
            actor.frozen_turns -= 1
        elif not actor.is_busy:
            actor.turn()

    def _rebalance_if_needed(self):
        if not self.needs_rebalance:
            return
        self.needs_rebalance = False
        members = [worker for worker in self.workers if not worker.frozen_turns] or self.workers
        owners = [self.random.choice(members) for _ in self.source]
        for worker in self.workers:
            owned = (Partition(TOPIC, n) for n, owner in enumerate(owners) if owner is worker)
            worker.source.due_assignment = tuple(owned)

    def _is_settled(self):
        if not self.auditor.versions:
            return False
        head, attempt = self.auditor.versions[-1].head, self.server.attempt
        frontier = head.frontier()
        states = [actor.loop.follower.state for actor in self.workers + self.reducers]
        return (
            self.incarnations[head.topic_ids[TOPIC]] is self.source
            and all(
                frontier.get((TOPIC, number), 0) == len(stored.items)
                for number, stored in enumerate(self.source)
            )
            and all(state and state.head == head for state in states)
            and all(worker.loop.in_flight is None for worker in self.workers)
            and self.server.served.latest_head == head
            and not (attempt and attempt.result is None)
        )

    def _leave_old_partial(self):
        changes, tuning = np.zeros(1, CHANGE), first_tuning(Spec.of(self.config)).tobytes()
        changes["index"], changes["weight"] = 7, RATE
        self.publish(0, "good")
        partial = Partial(
            model_id=self.new_id(),
            epoch=0,
            topic_ids={TOPIC: "first"},
            spans=(Span(0, Progress(TOPIC, 0, 1, learned=1)),),
            rejects={},
            costs=Costs(),
            share=1.0,
            scaling=None,
            warm_up=False,
            tuning_before=tuning,
            tuning_after=tuning,
        )
        for message in split(partial, changes, self.new_id()):
            self.write("updates", message)

    def land_late_write(self):
        name, messages = self.late_writes.pop(self.random.randrange(len(self.late_writes)))
        for message in messages:
            self.write(name, message)


def kill(world):
    if not (actor := world.random.choice(world.actors)).is_busy:
        actor.start()


def freeze(world):
    world.random.choice(world.actors).frozen_turns = world.random.randint(2, 12)
    world.needs_rebalance = True


def rebalance(world):
    world.needs_rebalance = True


def change_leaders(world):
    for reducer in world.reducers:
        reducer.leads = world.random.random() < 0.8


def add_partition(world):
    if len(world.source) < MAX_PARTITIONS:
        world.source.append(Stored())
        world.needs_rebalance = True


def expire_events(world):
    stored = world.random.choice(world.source)
    stored.start = world.random.randint(stored.start, len(stored.items))


def recreate_source(world):
    world.incarnations[world.new_id().hex()] = [Stored() for _ in world.source]
    for _ in range(world.random.randint(0, 12)):
        world.publish(world.random.randrange(len(world.source)), "good")


def recreate_updates(world):
    world.logs["updates"] = Stored()


def ask_for_rollback(world):
    world.server.ask_for_rollback()


def change_health(world):
    world.health = world.random.choice(("good", "suspect", "bad", "bad"))


def garble_partial(world):
    world.random.choice(world.workers).garble_next_partial()


FAULTS = [kill, freeze, rebalance, change_leaders, add_partition, expire_events, recreate_source]
FAULTS += [recreate_updates, ask_for_rollback, change_health, garble_partial]


@contextmanager
def simulated(seed):
    """A world with logs so small that a few commits bring snapshots, copies and trims."""
    world = World(seed)
    with (
        mock.patch.multiple(snapshots, SNAPSHOTS_WORTH_OF_COMMITS=0.5, COMMITS_A_COPY=0.3),
        mock.patch.object(reducer_loop, "judged", world.judged),
    ):
        yield world


def simulate(seed):
    """Give what happened, counted by kind."""
    with simulated(seed) as world:
        world.run_rough()
        world.run_calm()
        world.check_new_reader()
    return world.happened + Counter(commit=len(world.auditor.versions))
