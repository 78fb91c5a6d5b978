"""The decision loop: what it earns, how well logs estimate a policy, and late outcomes."""

import argparse

import numpy as np

from benchmarks.harness import print_header, print_row
from testbed.decision_loop import DecisionLoop, shares_of_oracle
from testbed.late_outcomes import hourly_predictions, hours_to_follow
from testbed.policy_trial import policy_trial


def earnings(options):
    print_header(
        "share of the oracle", "visits", "whole run", "before the shift", "at the end", "baseline"
    )
    for name, count in (("shipping", options.visits), ("search", options.visits // 4)):
        visits = DecisionLoop(name, options.seed, count // 2).play(count)
        parts = visits, visits[3 * count // 8 : count // 2], visits[-count // 8 :]
        shares = [shares_of_oracle(part)[0] for part in parts] + [shares_of_oracle(visits)[1]]
        print_row(name, f"{count:,}", *(f"{share:.1%}" for share in shares))


def coverage(options):
    """One model logs. A younger one is judged, against its true gain on the same users."""
    print_header(
        "seeds whose interval holds the truth", "self-normalised", "doubly robust", "unsupported"
    )
    for name, *logs in (("shipping", 15_000, 0.5), ("search", 6000, 0.2)):
        counts = sum(np.array(policy_trial(name, seed, *logs)) for seed in range(options.seeds))
        print_row(f"{name}, of {options.seeds}", *counts)


def late(options):
    print_header(
        "a week's window", "hours to follow", "with a plain wait", "mean prediction / rate"
    )
    cases = {
        "the rate doubles": ((0.05, 0.15), (0.1, 0.3), {}),
        "the rate halves": ((0.1, 0.3), (0.05, 0.15), {}),
        "it doubles, with traffic that varies by day": ((0.05, 0.15), (0.1, 0.3), {"daily": 0.7}),
        "two groups change places": ((0.05, 0.15), (0.15, 0.05), {}),
        "it doubles, with delays of 0.5 and 1.5 days": (
            (0.05, 0.15),
            (0.1, 0.3),
            {"delays": (1.5, 0.5)},
        ),
    }
    for name, (before, after, settings) in cases.items():
        runs = [
            hourly_predictions(
                lambda day, b=before, a=after: a if day >= 10 else b, 20, early, 4000, **settings
            )
            for early in (True, False)
        ]
        hours = [hours_to_follow(run[240:, 1], before[1], after[1]) for run in runs]
        ratios = runs[0][24 * 13 :].mean(axis=0) / after
        print_row(name, *hours, " and ".join(f"{ratio:.2f}" for ratio in ratios))


PARTS = {"earnings": earnings, "coverage": coverage, "late": late}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--visits", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=100)
    options = parser.parse_args()
    for part in options.parts:
        PARTS[part](options)
