"""Conversions that come a day late on average, through a join with a window of a week."""

import json

import numpy as np

from streamgrad.api import Model
from streamgrad.config import parse_config
from testbed.decision_loop import START_MS, Learner, MemoryJoin

HOUR_MS, DAY_MS = 3_600_000, 86_400_000
CONFIG = """
source = { topic = "sales", format = "json" }
label.field = "y"
features.categorical = ["group"]
model = { bits = 10, loss = "%s" }
join = { window_s = 604800, early = %s }
"""


def hourly_predictions(
    rates_on, days, early, an_hour=2000, delays=(1.0, 1.0), daily=0.0, worth=None, seed=0
):
    """For two groups, whose rates are `rates_on(day)` and whose mean delays are in days."""
    random = np.random.default_rng(seed)
    config = parse_config(CONFIG % ("squared" if worth else "logistic", json.dumps(early)))
    join, learner, coming, found = MemoryJoin(config), Learner(config), [], []
    outcome, guesses = json.dumps({"value": worth}).encode(), [0.5, 0.5]
    for hour in range(24 * days):
        count = int(an_hour * (1 + daily * np.sin(hour * np.pi / 12)))
        times = START_MS + hour * HOUR_MS + np.sort(random.integers(HOUR_MS, size=count))
        groups = random.integers(2, size=count)
        waits = random.exponential(DAY_MS * np.array(delays)[groups]).astype(int)
        converts = random.random(count) < np.array(rates_on(hour / 24))[groups]
        records = [
            json.dumps({"events": [{"group": g}], "predictions": [guesses[g]]}).encode()
            for g in (0, 1)
        ]
        for number, (time_ms, group) in enumerate(
            zip(times.tolist(), groups.tolist(), strict=True)
        ):
            join.write(join.decisions, f"{hour}-{number}", records[group], time_ms)
        coming += [(int(times[at] + waits[at]), f"{hour}-{at}") for at in np.flatnonzero(converts)]
        coming.sort(reverse=True)
        join.now_ms = START_MS + (hour + 1) * HOUR_MS
        while coming and coming[-1][0] < join.now_ms:
            join.write(join.outcomes, coming[-1][1], outcome, coming.pop()[0])
        learner.learn(join.examples())
        found.append(guesses := Model(learner.state).predict([{"group": 0}, {"group": 1}]).tolist())
    return np.array(found)


def hours_to_follow(predictions, before, after):
    """Until they have first gone nine tenths of the way."""
    return int(np.argmax((predictions - before) / (after - before) > 0.9)) + 1
