"""The simulated world: its processes, its faults, and a run through them.

`simulate(seed)` runs a rough spell and then a calm one. A broken promise is an AssertionError.
"""

import functools
import random
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import msgspec
import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.errors import ModelError, Unavailable
from streamgrad.features.spec import Spec
from streamgrad.learners.families import family_of
from streamgrad.model.encoding import decode, encode
from streamgrad.model.parameters import pack
from streamgrad.model.records import Costs, Guard, Partial, Partition, Progress, Span
from streamgrad.protocol import chunks, reducer_loop, snapshots
from streamgrad.protocol.chunks import split
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.rollback import restorable_versions
from testbed.counting import MODEL, RATE, slots_of
from testbed.simulation.actors import ReducerActor, ServerActor, WorkerActor
from testbed.simulation.auditor import Auditor
from testbed.simulation.faults import FAULTS, MAX_PARTITIONS
from testbed.simulation.kafka import (
    TOPIC,
    Event,
    Killed,
    SimulatedLog,
    Stored,
)

ROUGH_TURNS = 130
CALM_ROUNDS = 100


@functools.cache
def simulated_config(warms_up, interval_s, family="linear"):
    """The family "windows" is the linear one with a window, which gives no feature."""
    tables = {
        "source": {"topic": TOPIC, "format": "json", "stop_after_rejects": 0},
        "label": {"field": "y"},
        "features": {"categorical": ["id", "partition"]},
        "model": MODEL | {"family": family, "bits": 9, "scaling": warms_up},
        "sync": {"interval_s": interval_s, "warmup_s": 0.3, "snapshots_kept": 3}
        | {"snapshot_mb": 0.002, "rollback_s": 20, "alone_events": 5},
    }
    if family == "windows":
        tables["model"] |= {"family": "linear", "window_keys": 100}
        tables["windows"] = {"seen": {"by": "partition", "over": "1d"}}
        tables["derived"] = {"nothing": "seen / 0"}
        tables["features"]["categorical"].append("nothing")
        tables["sync"]["alone_rate"] = 0
    return msgspec.convert(tables, Config)


@functools.cache
def distinct_slots():
    """Values of each field whose weights do not collide, with those weights."""
    spec, owners = Spec.of(simulated_config(False, 1)), {}
    for field, count in (("partition", MAX_PARTITIONS), ("id", 2000)):
        slots = slots_of(spec, [b'{"%s": %d}' % (field.encode(), n) for n in range(count)])
        for value, slot in enumerate(slots.tolist()):
            owners.setdefault(slot, (field, value))
    partitions = [slot for slot, (field, _) in owners.items() if field == "partition"]
    assert len(partitions) == MAX_PARTITIONS
    return partitions, [(value, slot) for slot, (field, value) in owners.items() if field == "id"]


class World:
    def __init__(self, seed, family):
        self.random = choose = random.Random(seed)
        self.happened = Counter()
        self.config = simulated_config(choose.random() < 0.2, choose.choice((0.01, 0.3)), family)
        spec = Spec.of(self.config)
        self.now_s, self.is_rough, self.needs_rebalance = 1000.0, True, True
        self.health = "good"  # as the guard is made to see it; or "suspect", or "bad"
        self.logs = {"model": Stored(), "updates": Stored()}
        self.incarnations = {"first": [Stored() for _ in range(choose.randint(1, 3))]}
        self.late_writes, self.rejected = [], set()
        partition_slots, ids = distinct_slots()
        self._ids = iter(ids)
        self.auditor = Auditor(self, family_of(spec), partition_slots)
        self._chunk_bytes = choose.choice((300, 700, 100_000)) * (200 if family == "network" else 1)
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

    def challenger_config(self):
        """An absent field moves no weight of a linear model, but renumbers the others' cells."""
        config = replace(self.config, name="challenger")
        if config.model.family != "linear" or self.random.random() < 0.3:
            return config
        fields = ("absent", *config.features.categorical)
        return replace(config, features=replace(config.features, categorical=fields))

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
        return replace(
            head, guard=Guard(trusted_version=trusted, is_on_trial=self.health != "good"), **verdict
        )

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
        family = family_of(Spec.of(self.config))
        block, tuning = family.blocks[0], family.first_tuning().tobytes()
        changes = np.zeros(1, block.types.change)
        changes["index"], changes["values"][:, 0] = 7, RATE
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
            blocks=pack([block], {block.name: changes}),
        )
        for message in split(partial, self.new_id()):
            self.write("updates", message)

    def land_late_write(self):
        name, messages = self.late_writes.pop(self.random.randrange(len(self.late_writes)))
        for message in messages:
            self.write(name, message)


@contextmanager
def simulated(seed, family="linear"):
    """A world with logs so small that a few commits bring snapshots, copies and trims."""
    written = set()

    def noted(record):
        written.add(b"".join(parts := encode(record)))
        return parts

    def checked(kind, encoded, version):
        assert encoded.tobytes() in written, "a record was read that nobody wrote"
        return decode(kind, encoded, version)

    world = World(seed, family)
    with (
        mock.patch.multiple(snapshots, SNAPSHOTS_WORTH_OF_COMMITS=0.5, COMMITS_A_COPY=0.3),
        mock.patch.object(reducer_loop, "judged", world.judged),
        mock.patch.multiple(chunks, encode=noted, decode=checked),
    ):
        try:
            yield world
        except ModelError as error:
            raise AssertionError(f"a version is lost: {error}") from error


def simulate(seed, family="linear"):
    """Give what happened, counted by kind."""
    with simulated(seed, family) as world:
        world.run_rough()
        world.run_calm()
        world.check_new_reader()
    return world.happened + Counter(commit=len(world.auditor.versions))
