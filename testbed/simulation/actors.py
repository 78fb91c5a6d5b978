"""The simulated processes, each of which runs the real logic."""

from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from streamgrad.errors import ModelError, Unavailable
from streamgrad.features.spec import Spec
from streamgrad.model.origins import origin_of
from streamgrad.model.state import ModelState
from streamgrad.protocol.promotion import PromotionRequest
from streamgrad.protocol.reducer_loop import ReducerLoop, ReducerPorts
from streamgrad.protocol.rollback import RollbackRequest, restorable_versions
from streamgrad.protocol.worker_loop import WorkerLoop, WorkerPorts
from streamgrad.serving.served_model import ServedModel
from testbed.simulation.kafka import (
    Killed,
    SimulatedLog,
    SimulatedRejects,
    SimulatedSource,
    SimulatedTopics,
)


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
        self.source = SimulatedSource(world)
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
            for part in cut.partial.blocks[-1:]:
                part.rows["values"][:, 0] = np.nan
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
                assert self.wanted not in restorable_versions(head), "a kept version is refused"
                self.attempt = None

    def check(self):
        served = self.served.state
        assert not (served and served.head.held_reason), "a held version is served"

    def ask_for_rollback(self):
        if head := self.served.latest_head:
            world = self.world
            self.wanted = world.random.choice([None, *sorted(restorable_versions(head)) * 3])
            self.attempt = RollbackRequest(
                self.wanted, SimulatedLog(world, "updates"), world.new_id
            )

    def ask_for_promotion(self):
        """Of a model that has got as far as some version has, and may read one more field."""
        if not (world := self.world).auditor.versions:
            return
        base, config = world.random.choice(world.auditor.versions), world.challenger_config()
        challenger = ModelState(Spec.of(config).to_json(), replace(base.head, presence=b""), ())
        if len(first := challenger.family.first_tuning().tobytes()) != len(base.head.tuning):
            challenger.head = replace(challenger.head, tuning=first)
        for name, slots in base.slots.items():
            challenger.parameters.slots[name][:] = slots
        origin, updates = origin_of(config, base.head), SimulatedLog(world, "updates")
        self.wanted, self.attempt = -1, PromotionRequest(challenger, origin, updates, world.new_id)
        self.attempt.chunk_bytes = world.common_ports()["chunk_bytes"]
