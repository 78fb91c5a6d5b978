"""Estimates a model's gain from another one's logs, beside the simulator's truth."""

import functools
import json
from collections import deque

import numpy as np

from streamgrad.producers.simulators import SIMULATORS
from streamgrad.reports.policy import estimate_policy
from streamgrad.reports.policy_logs import PolicyReader
from testbed.decision_loop import DecisionLoop


@functools.cache
def models(name):
    """A young model and an older one of the same users, and the young one's true gain."""
    loops = [DecisionLoop(name, explore=0.2) for _ in range(2)]
    for loop, visits in zip(loops, (3000, 12_000), strict=True):
        loop.play(visits)
    young, old = (loop.learner.state for loop in loops)
    greedy = with_users(name, young, 10**6, explore=0.0)
    return (
        young,
        old,
        np.mean([visit.top_gain or visit.gain for visit in greedy.play(40_000, learns=False)]),
    )


def with_users(name, model, seed, explore):
    """The users of seed 0, who come in another order."""
    loop = DecisionLoop(name, seed, explore=explore, options_logged=1.0)
    loop.simulator, loop.learner.state = SIMULATORS[name][0](0, None), model
    loop.simulator._random = np.random.default_rng(seed)
    return loop


def logged_examples(name, seed, visits, explore=0.2):
    loop = with_users(name, models(name)[1], seed, explore)
    loop.examples = deque()
    loop.play(visits, learns=False)
    return [json.loads(example) for example in loop.examples if b'"_options"' in example]


def policy_trial(name, seed, visits, explore=0.2):
    """Whether each of the two intervals holds the truth, and whether there were none."""
    young, _, truth = models(name)
    batches = [(str, logged_examples(name, seed, visits, explore))]
    report = estimate_policy(list(PolicyReader(young, None, None, {}).read(batches)))
    found = (report[key] for key in ("self_normalised", "doubly_robust"))
    return *(bool(one and one["low"] <= truth <= one["high"]) for one in found), bool(
        report["unsupported"]
    )
