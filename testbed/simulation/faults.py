"""What may befall the simulated world between two turns."""

from testbed.simulation.kafka import (
    Stored,
)

MAX_PARTITIONS = 4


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


def ask_for_promotion(world):
    world.server.ask_for_promotion()


def change_health(world):
    world.health = world.random.choice(("good", "suspect", "bad", "bad"))


def garble_partial(world):
    world.random.choice(world.workers).garble_next_partial()


FAULTS = [kill, freeze, rebalance, change_leaders, add_partition, expire_events, recreate_source]
FAULTS += [recreate_updates, ask_for_rollback, ask_for_promotion, change_health, garble_partial]
