"""Each rule of the protocol is needed: without it, some run breaks the promise that is named.

A mutation wraps one function of the product, and gets the real one as its first argument.
"""

import math
import re
from collections import Counter
from dataclasses import replace as with_fields
from types import SimpleNamespace
from unittest import mock

import pytest
from msgspec.structs import replace

from streamgrad.model import merge
from streamgrad.model.records import Guard
from streamgrad.model.state import ModelState
from streamgrad.protocol import chunks, reducer, reducer_loop, worker_loop
from streamgrad.protocol.follower import ModelFollower
from streamgrad.protocol.reducer_loop import ReducerLoop
from streamgrad.protocol.rollback import RollbackRequest
from streamgrad.protocol.work import Work
from streamgrad.protocol.worker_loop import WorkerLoop
from streamgrad.serving.served_model import ServedModel
from testbed.simulation.world import simulate
from tests.simulation.scenarios import (
    contest_a_partition,
    start_before_a_trim,
    wait_without_a_reducer,
)

SEEDS = 1000
ONCE, STUCK = (
    "count each event once|count of .* is off|frontier went back",
    "progress did not resume",
)
FORKED, LOST, GARBLED = "another history|readers disagree", "version is lost", "nobody wrote"


class AnyNumber(int):
    def __ne__(self, other):
        return False


def at_the_frontier(real, head, partial):
    spans = (replace(span, start=head.frontier().get(span.end.key, 0)) for span in partial.spans)
    return real(head, replace(partial, spans=tuple(spans)))


def agreeing_on(key):
    return lambda real, head, partial: real(head, replace(partial, **{key: getattr(head, key)}))


def send_with(real, loop, *arguments, **ports):
    with mock.patch.object(loop, "_ports", with_fields(loop._ports, **ports)):
        real(loop, *arguments)


def rejects_last(real, loop, *arguments):
    held = []
    send_with(real, loop, *arguments, rejects=SimpleNamespace(deliver=held.extend))
    loop._ports.rejects.deliver(held)


def known_topics(real, loop, *arguments):
    send_with(real, loop, *arguments, topics=SimpleNamespace(ids=lambda: loop._topic_ids))


def placed_anywhere(real, loop, worker):
    is_assigned = loop._generation == loop._ports.source.generation
    return is_assigned and (worker.has_work or worker.model.head.topic_ids == loop._topic_ids)


def impatient(real, loop, *arguments):
    loop.in_flight = loop.in_flight and -1
    return real(loop, *arguments)


def deaf_to_rebalances(real, loop, *arguments):
    caught_up, loop._generation = real(loop, *arguments), loop._ports.source.generation
    return caught_up


def silent_refusal(real, loop, model, head, updates, now_s):
    if not updates.partials or not all(reducer.refusal(head, p) for p in updates.partials):
        real(loop, model, head, updates, now_s)
    else:
        loop._reading_for = None  # so that it reads them again


def past_the_commits(real, follower, kept, end):
    real(follower, kept, end)
    follower.next_offset = max(follower.next_offset, kept.first_offset if kept else 0)


def on_from_the_trim(real, follower, timeout_s):
    has_read = real(follower, timeout_s)
    if not follower._positioned and (start := follower._log.bounds()[0]) > follower.next_offset:
        follower._positioned = True
        follower._log.seek(start)
    return has_read


def trusting_the_newest(real, head):
    return real(replace(head, guard=Guard(trusted_version=head.snapshots[-1].version)))


def where_the_live_one_is(real, model, head, *rest):
    commit = real(model, head, *rest)
    return replace(commit, head=replace(commit.head, progress=head.progress))


def in_the_same_epoch(real, model, head, *rest):
    commit = real(model, head, *rest)
    return replace(commit, head=replace(commit.head, epoch=head.epoch))


MUTATIONS = {
    "a partial must start at the frontier": (ONCE, reducer, "refusal", at_the_frontier),
    "a partial must be of this model": (ONCE, reducer, "refusal", agreeing_on("model_id")),
    "a partial must be of this epoch": (ONCE, reducer, "refusal", agreeing_on("epoch")),
    "a partial must be of this topic": (ONCE, reducer, "refusal", agreeing_on("topic_ids")),
    "a partial must be finite": ("not finite", merge, "are_sound", lambda *_: True),
    "chunks are checksummed": (GARBLED, chunks, "xxh3_64_digest", lambda *_: mock.ANY),
    "chunks must come in order": (
        GARBLED,
        chunks.Assembler,
        "add",
        lambda real, self, at, chunk: real(
            self, at, chunk._replace(number=AnyNumber(chunk.number))
        ),
    ),
    "rejects are delivered first": ("counted but lost", WorkerLoop, "_send", rejects_last),
    "a worker checks the topic's id before it sends": (ONCE, WorkerLoop, "_send", known_topics),
    "a worker goes on at the frontier": (STUCK, WorkerLoop, "_is_placed", placed_anywhere),
    "a worker waits for the commit": ("pile up", WorkerLoop, "_awaits_commit", impatient),
    "a worker gives up on a partial that is gone": (
        STUCK,
        WorkerLoop,
        "_give_up_if_lost",
        lambda *_: None,
    ),
    "a new assignment discards unsent work": (STUCK, WorkerLoop, "_learn", deaf_to_rebalances),
    "refused work is split by partition": (
        "starves",
        worker_loop,
        "_REFUSALS_BEFORE_SOLO",
        math.inf,
    ),
    "the frontier passes markers": (
        STUCK,
        Work,
        "pass_gaps",
        lambda real, work, batch: real(work, with_fields(batch, ends={})),
    ),
    "what retention took is recorded": (
        "lost offsets",
        Work,
        "pass_gaps",
        lambda real, work, b: real(work, with_fields(b, starts={}, ends=b.starts | b.ends)),
    ),
    "a commit follows also a refusal": (STUCK, ReducerLoop, "_commit", silent_refusal),
    "a commit must be the head's child": (
        FORKED,
        ModelFollower,
        "_is_child",
        lambda real, self, commit: bool(self.state and commit.parent_id) or real(self, commit),
    ),
    "the first of two first commits wins": (
        FORKED,
        ModelFollower,
        "_is_child",
        lambda real, self, commit: commit.parent_id is None or real(self, commit),
    ),
    "a new topic id resets the frontier": (
        f"{ONCE}|past the end",
        reducer_loop,
        "with_topics",
        lambda real, head, ids: replace(real(head, ids), progress=head.progress),
    ),
    "an old topic id gets its frontier back": (
        "went back",
        reducer_loop,
        "with_topics",
        lambda real, head, ids: replace(real(head, ids), former_frontiers={}),
    ),
    "folding goes on from a snapshot's head": (
        f"{FORKED}|{LOST}|{STUCK}",
        ModelFollower,
        "_start_from",
        past_the_commits,
    ),
    "a reader that a trim has passed loads a snapshot": (
        "has no model",
        ModelFollower,
        "_read",
        on_from_the_trim,
    ),
    "a trim spares the kept snapshots": (
        LOST,
        reducer_loop,
        "log_start",
        lambda real, head: real(head) and head.snapshots[-1].head_offset,
    ),
    "a trim spares the last good version": (LOST, reducer_loop, "log_start", trusting_the_newest),
    "a rollback raises the epoch": (
        f"{ONCE}|{STUCK}",
        reducer_loop,
        "restoring",
        in_the_same_epoch,
    ),
    "a rollback clears newer weights": (
        FORKED,
        ModelState,
        "apply",
        lambda real, state, commit: real(state, replace(commit, replaces=False)),
    ),
    "a rollback that was lost is asked for again": (
        STUCK,
        RollbackRequest,
        "step",
        lambda real, attempt, head: real(attempt, replace(head, updates_offset=0)),
    ),
    "a promotion moves the frontier": (ONCE, reducer_loop, "promoting", where_the_live_one_is),
    "a server goes back to the good version": (
        FORKED,
        ServedModel,
        "_settle",
        lambda real, served: served._held or real(served),
    ),
}


@pytest.mark.parametrize("rule", MUTATIONS)
def test_some_run_breaks_its_promise_without_the_rule(rule, monkeypatch):
    promise, owner, name, mutation = MUTATIONS[rule]
    real = getattr(owner, name)
    monkeypatch.setattr(
        owner, name, (lambda *given: mutation(real, *given)) if callable(real) else mutation
    )
    runs = [(run, 0) for run in (contest_a_partition, wait_without_a_reducer, start_before_a_trim)]
    others = Counter()
    for run, seed in runs + [(simulate, seed) for seed in range(SEEDS)]:
        try:
            run(seed)
        except Exception as error:
            if type(error) is AssertionError and re.search(promise, str(error)):
                return
            others[repr(error)[:80]] += 1
    pytest.fail(f"no run broke the promise; other faults: {others.most_common(5)}")
