"""Runs that chance seldom brings about."""

from streamgrad.model.records import Partition
from streamgrad.protocol import chunks
from streamgrad.protocol.follower import ModelFollower
from testbed.simulation.actors import WorkerActor
from testbed.simulation.kafka import TOPIC, SimulatedLog, Stored
from testbed.simulation.world import simulated


def contest_a_partition(seed):
    """A worker that never hears that it lost partition 0 wins every race for it."""
    with simulated(seed) as world:
        world.is_rough, world.source[:] = False, [Stored(), Stored()]
        zombie, owner, leader = WorkerActor(world), world.workers[0], world.reducers[0]
        zombie.source.due_assignment = (Partition(TOPIC, 0),)
        owner.source.due_assignment = (Partition(TOPIC, 0), Partition(TOPIC, 1))
        for _ in range(20):
            world.now_s += 0.4
            world.publish(0, "good")
            world.publish(1, "good")
            for actor in (zombie, owner, zombie, owner):
                world.now_s += 0.2
                actor.turn()
            leader.turn()
            leader.turn()
        assert world.auditor.versions[-1].head.frontier()[TOPIC, 1] > 5, "partition 1 starves"


def wait_without_a_reducer(seed):
    with simulated(seed) as world:
        world.run_calm()
        before = len(world.logs["updates"].items)
        for _ in range(50):
            world.now_s += 0.5
            world.publish(0, "good")
            for worker in world.workers:
                worker.turn()
        sent = map(chunks.parse_chunk, world.logs["updates"].items[before:])
        assert sum(chunk.is_last for chunk in sent) <= len(world.workers), "the updates pile up"
        world.run_calm()


def start_before_a_trim(seed):
    """A reader finds the log empty, and looks again only once its beginning is gone."""
    with simulated(seed) as world:
        world.is_rough, reader = False, ModelFollower(SimulatedLog(world, "model"))
        reader.catch_up()
        for _ in range(30):
            world.publish(0, "good")
            world.run_calm()
        assert world.logs["model"].start, "nothing was trimmed"
        reader.catch_up()
        assert reader.state, "the reader has no model"
        world.auditor.check(reader.state, -1)
