"""The protocol keeps its promises through simulated faults."""

from collections import Counter

from testbed.simulation.faults import FAULTS
from testbed.simulation.world import simulate
from tests.simulation.scenarios import (
    contest_a_partition,
    start_before_a_trim,
    wait_without_a_reducer,
)

SEEDS, NETWORK_SEEDS = 250, 20


def test_each_event_counts_once_through_every_fault():
    happened = sum(map(simulate, range(SEEDS)), Counter())
    kinds = [fault.__name__.replace("_", " ") for fault in FAULTS]
    kinds += [
        f"{fault} at {place}"
        for fault in ("kill", "pause", "failure")
        for place in ("read", "write", "mid-record", "unconfirmed write")
    ]
    kinds += ["late write", "repeated write", "damaged write", "commit that lost its race"]
    kinds += ["reader of model overtaken", "event lost to retention", "rollback", "server held"]
    kinds += ["promotion", "undoing"]
    assert [kind for kind in [*kinds, "snapshot copied"] if happened[kind] < 5] == []


def test_a_family_of_two_blocks_needs_nothing_of_its_own(toy_family):
    happened = sum((simulate(seed, toy_family) for seed in range(100)), Counter())
    assert min(happened[kind] for kind in ("rollback", "garble partial", "snapshot copied")) >= 3


def test_a_network_keeps_them_too():
    happened = sum((simulate(seed, "network") for seed in range(NETWORK_SEEDS)), Counter())
    assert (
        min(happened[kind] for kind in ("rollback", "garble partial", "dense layers merged")) >= 1
    )


def test_windows_count_each_event_once_too():
    happened = sum((simulate(seed, "windows") for seed in range(60)), Counter())
    assert min(happened[kind] for kind in ("rollback", "server held", "event in a window")) >= 3


def test_a_seed_replays():
    assert simulate(7) == simulate(7) != simulate(8)


def test_a_contested_partition_does_not_starve_the_others():
    for seed in range(5):
        contest_a_partition(seed)


def test_with_no_reducer_workers_send_one_partial_and_wait():
    for seed in range(5):
        wait_without_a_reducer(seed)


def test_a_reader_that_a_trim_has_passed_finds_the_model():
    for seed in range(5):
        start_before_a_trim(seed)
