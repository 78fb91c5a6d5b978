"""What more workers cost in held-out loss, against one worker."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import print_header, print_row
from benchmarks.streams import find_streams

HELD_OUT = 0.2
SEEDS = 3


def split(stream, seed, shuffled):
    random = np.random.default_rng(seed)
    rows = random.permutation(stream.rows) if shuffled else np.arange(stream.rows)
    is_held = random.random(stream.rows) < HELD_OUT
    return rows[~is_held], rows[is_held]


def on_files(stream, shuffled):
    settings = [
        (1, "weighted"),
        (4, "weighted"),
        (16, "weighted"),
        (64, "weighted"),
        (4, "mean"),
        (16, "mean"),
    ]
    losses = np.zeros(len(settings))
    for seed in range(SEEDS):
        learned, held = split(stream, seed, shuffled)
        losses += [
            stream.loss(stream.score(stream.learn(learned, workers, merge=merge), held)[0]) / SEEDS
            for workers, merge in settings
        ]
    return [f"{losses[0]:.5g}", *(f"{loss / losses[0] - 1:+.1%}" for loss in losses[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument(
        "--shuffle", action="store_true", help="the rows first, which takes drift away"
    )
    arguments = parser.parse_args()
    print_header("stream", "1 worker", "4", "16", "64", "mean of 4", "mean of 16")
    for stream in find_streams(arguments.folder, arguments.only):
        print_row(stream.name, *on_files(stream, arguments.shuffle))


if __name__ == "__main__":
    main()
