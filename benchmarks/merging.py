"""What more workers cost in held-out loss, against one worker."""

import argparse
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import print_header, print_row
from benchmarks.streams import find_streams
from streamgrad.events.spool import select
from streamgrad.learners.families import FAMILIES
from testbed.many_workers import learn_on_workers

HELD_OUT = 0.2
SETTINGS = [
    (1, "weighted"),
    (4, "weighted"),
    (16, "weighted"),
    (64, "weighted"),
    (4, "mean"),
    (16, "mean"),
]


def split(stream, seed, shuffled):
    random = np.random.default_rng(seed)
    rows = random.permutation(stream.rows) if shuffled else np.arange(stream.rows)
    is_held = random.random(stream.rows) < HELD_OUT
    return rows[~is_held], rows[is_held]


def on_files(stream, options):
    losses = np.zeros(len(SETTINGS))
    for seed in range(options.seeds):
        learned, held = split(stream, seed, options.shuffle)
        for at, (workers, merge) in enumerate(SETTINGS):
            # A smaller table, so that 64 workers fit in memory.
            model = replace(stream.config.model, family=options.family, merge=merge, bits=18)
            state = learn_on_workers(
                replace(stream.config, model=model), select(stream.cells, learned), workers
            )
            losses[at] += stream.loss(stream.score(state, held)[0]) / options.seeds
    return [f"{losses[0]:.5g}", *(f"{loss / losses[0] - 1:+.1%}" for loss in losses[1:])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument(
        "--shuffle", action="store_true", help="the rows first, which takes drift away"
    )
    parser.add_argument("--family", choices=FAMILIES, default="network")
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    print_header("stream", "1 worker", "4", "16", "64", "mean of 4", "mean of 16")
    for stream in find_streams(arguments.folder, arguments.only):
        print_row(stream.name, *on_files(stream, arguments))


if __name__ == "__main__":
    main()
