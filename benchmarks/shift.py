"""How many events a young and an old model need to recover from the shipping simulator's shift."""

import argparse
from collections import deque

import numpy as np

from benchmarks.harness import print_header, print_row
from streamgrad.config import parse_config
from streamgrad.files.arrow.columns import decode_columns
from streamgrad.producers.simulators.shipping import (
    AFTER_SHIFT,
    BEFORE_SHIFT,
    Shipping,
    as_table,
    shipping_config,
)
from streamgrad.training.online.rounds import Rounds
from testbed.learning import as_slice

EVENTS_AFTER = 60_000
WINDOW, SETTLED_EVENTS = 1000, 10_000
RECOVERED_NATS = (0.02, 0.005)


def excess_costs(age, seed, workers):
    """The expected cost of each prediction after the shift, over that of the true chance."""
    service, random, predictions = (
        Shipping(seed),
        np.random.default_rng(seed),
        deque(maxlen=EVENTS_AFTER),
    )
    config = parse_config(shipping_config("shipping", ""))
    rounds = Rounds(
        config,
        workers,
        on_scores=lambda part: predictions.extend(part.predictions.tolist()),
    )

    def learn(count, market):
        offers = service.draw_offers(count)
        chances = service.acceptance(offers, market)
        table = as_table(offers | {"accepted": random.random(count) < chances})
        for cells in decode_columns(table, rounds.worker.featurizer.tree):
            rounds.learn(as_slice(cells))
        return chances

    for done in range(0, age, 100_000):
        learn(min(100_000, age - done), BEFORE_SHIFT)
    truth = learn(EVENTS_AFTER, AFTER_SHIFT)
    rounds.finish()
    predicted = np.array(predictions)
    return truth * np.log(truth / predicted) + (1 - truth) * np.log((1 - truth) / (1 - predicted))


def events_to_recover(age, seeds, workers=1):
    """Until the mean cost over the last `WINDOW` events is so near to where it ends up."""
    excess = np.mean([excess_costs(age, seed, workers) for seed in range(seeds)], axis=0)
    running = np.convolve(
        excess - excess[-SETTLED_EVENTS:].mean(), np.ones(WINDOW) / WINDOW, "valid"
    )
    return [
        np.append(np.flatnonzero(running < mark), np.inf)[0] + WINDOW for mark in RECOVERED_NATS
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ages", type=int, nargs=2, default=(100_000, 20_000_000))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print_header("age", *(f"events to within {mark} nats" for mark in RECOVERED_NATS))
    young, old = (events_to_recover(age, arguments.seeds) for age in arguments.ages)
    for age, events in zip(arguments.ages, (young, old), strict=True):
        print_row(f"{age:,}", *(f"{count:,.0f}" for count in events))
    print_row("ratio", *(f"{ratio:.2f}" for ratio in np.divide(old, young)))


if __name__ == "__main__":
    main()
