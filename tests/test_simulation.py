"""The protocol keeps its promises through simulated faults, and needs each of its rules to."""

import inspect
import textwrap
from collections import Counter

import pytest

from streamgrad.errors import ModelError
from streamgrad.model.records import Partition
from streamgrad.protocol import chunks, reducer, rollback, snapshots
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.reducer_loop import ReducerLoop
from streamgrad.protocol.work import Work
from streamgrad.protocol.worker_loop import WorkerLoop
from streamgrad.serving.served_model import ServedModel
from tests.simulated_kafka import TOPIC, SimulatedLog, Stored
from tests.simulation import FAULTS, WorkerActor, simulate, simulated

SEEDS = 250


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
    assert [kind for kind in [*kinds, "snapshot copied"] if happened[kind] < 5] == []


def test_a_seed_replays():
    assert simulate(7) == simulate(7) != simulate(8)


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


def test_a_contested_partition_does_not_starve_the_others():
    for seed in range(5):
        contest_a_partition(seed)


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


def test_with_no_reducer_workers_send_one_partial_and_wait():
    for seed in range(5):
        wait_without_a_reducer(seed)


def start_before_a_trim(seed):
    """A reader finds the log empty, and looks again only once its beginning is gone."""
    with simulated(seed) as world:
        world.is_rough, reader = False, ModelFollower(SimulatedLog(world, "model"))
        reader.catch_up()
        while not world.logs["model"].start:
            world.publish(0, "good")
            world.run_calm()
        reader.catch_up()
        assert reader.state, "the reader has no model"
        world.auditor.check(reader.state, -1)


def test_a_reader_that_a_trim_has_passed_finds_the_model():
    for seed in range(5):
        start_before_a_trim(seed)


# Each takes one rule out of the product's source: (function, its text, what replaces that).
MUTATIONS = {
    "a partial must start at the frontier": (
        reducer.refusal, "span.start != frontier.get(span.end.key, 0)", "False"),
    "a partial must be of this model": (
        reducer.refusal, "partial.model_id != head.model_id", "False"),
    "a partial must be of this epoch": (reducer.refusal, "partial.epoch != head.epoch", "False"),
    "a partial must be of this topic": (reducer.refusal, 'return "other_topic"', "pass"),
    "a partial must be finite": (
        reducer.Reducer.propose, "not self._merger.add(changes, partial.share)",
        "self._merger.add(changes, partial.share) is None"),
    "chunks are checksummed": (chunks.parse_chunk, "xxh3_64_digest(checked) != checksum", "False"),
    "chunks must come in order": (
        chunks.Assembler.add, "chunk.number != assembly.chunks", "False"),
    "rejects are delivered first": (
        WorkerLoop._send, "ports.rejects.deliver(cut.rejects)",
        "ports.updates.append(split(cut.partial, cut.changes, ports.new_id())); "
        "ports.rejects.deliver(cut.rejects)"),
    "a worker checks the topic's id before it sends": (
        WorkerLoop._send, "ports.topics.ids().items() -", "set() and"),
    "a worker goes on at the frontier": (
        WorkerLoop._is_placed, "frontier.get(key, 0) == offset", "True"),
    "a worker waits for the commit": (
        WorkerLoop._awaits_commit, "worker.model.head.updates_offset <= self.in_flight", "False"),
    "a worker gives up on a partial that is gone": (
        WorkerLoop._give_up_if_lost, "self._ports.updates.bounds()[1] <= offset", "False"),
    "a new assignment discards unsent work": (
        WorkerLoop.step, "self._discard(self.worker)",
        "self._generation = self._ports.source.generation"),
    "refused work is split by partition": (
        WorkerLoop._awaits_commit, "self._refusals >= _REFUSALS_BEFORE_SOLO", "False"),
    "the frontier passes markers": (Work.pass_gaps, "(batch.ends, False)", "({}, False)"),
    "what retention took is recorded": (
        Work.pass_gaps, "(batch.starts, True)", "(batch.starts, False)"),
    "a commit follows also a refusal": (
        ReducerLoop._commit, "self._append(commit, entries)",
        "(not partials or len(refusals) < len(partials)) and self._append(commit, entries)"),
    "a commit must be the head's child": (
        ModelFollower._is_child, "return commit.parent_id ==",
        "return (self.state and commit.parent_id) or commit.parent_id =="),
    "the first of two first commits wins": (
        ModelFollower._is_child, "return ", "return commit.parent_id is None or "),
    "a new topic id resets the frontier": (
        reducer.with_topics, "offsets.get(known.key, 0)", "known.next_offset"),
    "an old topic id gets its frontier back": (
        reducer.with_topics, "offsets.get(known.key, 0)", "0"),
    "folding goes on from a snapshot's head": (
        ModelFollower._start_from, "if is_unbroken else", "if True else"),
    "a reader that a trim has passed loads a snapshot": (
        ModelFollower._read, "self._positioned = False",
        "self._log.seek(self._log.bounds()[0])"),
    "a trim spares the kept snapshots": (
        snapshots.log_start, ", *(kept.first_offset for kept in head.snapshots)", ""),
    "a trim spares the last good version": (
        snapshots.log_start, "[*needed, base.head_offset]", "needed"),
    "a rollback raises the epoch": (rollback.restoring, "head.epoch + 1", "head.epoch"),
    "a rollback clears newer weights": (
        ModelFollower._take, "self.state.apply(commit, entries)",
        "self.state.weights.write(entries); self.state.head = commit.head"),
    "a rollback that was lost is asked for again": (
        rollback.Attempt.step, "head.updates_offset <= self._offset", "0 <= self._offset"),
    "a server goes back to the good version": (
        ServedModel._settle, "held and (held.model_id, held.version) ==", "held or 0 =="),
}  # fmt: skip


@pytest.mark.parametrize("rule", MUTATIONS)
def test_some_seed_fails_without_the_rule(rule, monkeypatch):
    function, text, mutated = MUTATIONS[rule]
    source, compiled = textwrap.dedent(inspect.getsource(function)), {}
    assert source.count(text) == 1, "the product has changed; reword this mutation"
    exec(source.replace(text, mutated), function.__globals__, compiled)
    monkeypatch.setattr(function, "__code__", compiled[function.__name__].__code__)
    # Bytes that were put together wrongly may not even decode.
    with pytest.raises((AssertionError, ModelError, EOFError, ValueError, IndexError)):
        contest_a_partition(0)
        wait_without_a_reducer(0)
        start_before_a_trim(0)
        for seed in range(4 * SEEDS):
            simulate(seed)
