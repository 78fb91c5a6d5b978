"""Loss on the second half of each table, as a user meets it, beside the peers'.

Delayed: each row is predicted by the model of 1,000 rows before. Frozen: a model is trained on the
first 50, 60, 70, 80 and 90% of the rows, and scores the next tenth.
"""

import argparse
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import print_header, print_row
from benchmarks.peers import Peers
from benchmarks.streams import find_streams
from streamgrad.learners.families import FAMILIES
from streamgrad.training.online.rounds import Rounds
from testbed.guarded import Guarded
from testbed.learning import as_slice

DELAY = 1000


def delayed_loss(stream, family):
    config = replace(
        stream.config,
        label=replace(stream.config.label, delay=DELAY),
        model=replace(stream.config.model, family=family),
    )
    rounds = Rounds(config, 1, on_scores=(scores := []).append)
    rounds.learn(as_slice(stream.cells))
    rounds.finish()
    return stream.loss(np.hstack([part.served_costs for part in scores])[stream.rows // 2 :])


def frozen_loss(stream, family, shuffled=False):
    costs = []
    for start, stop in stream.tenths():
        rows = np.random.default_rng(0).permutation(start) if shuffled else np.arange(start)
        costs.append(stream.score(stream.learn(rows, family=family), np.arange(start, stop))[0])
    return stream.loss(np.hstack(costs))


def held_commits(stream, family):
    config = replace(stream.config, model=replace(stream.config.model, family=family))
    return sum(map(bool, Guarded(config, 500).learn_cells(stream.cells)))


def shown(loss):
    return f"{loss:.4g}" if loss < 1000 else f"{loss:,.0f}"


def times(ratios):
    return [f"{ratio:.3f}x" for ratio in ratios]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument(
        "--checks", action="store_true", help="shuffled rows, and the guard's holds"
    )
    arguments = parser.parse_args()
    streams = find_streams(arguments.folder, arguments.only)
    if arguments.checks:
        print_header(
            "stream", *(f"{f}: {what}" for f in FAMILIES for what in ("over shuffled", "holds"))
        )
        for stream in streams:
            ratios = (
                frozen_loss(stream, f) / frozen_loss(stream, f, shuffled=True) for f in FAMILIES
            )
            cells = (
                (f"{r:.3f}", held_commits(stream, f)) for r, f in zip(ratios, FAMILIES, strict=True)
            )
            print_row(stream.name, *chain.from_iterable(cells))
        return
    print_header("stream", "LightGBM, frozen", *FAMILIES, "VW tuned, delayed", *FAMILIES)
    ratios = []
    for stream in streams:
        peers = Peers(stream)
        trees = peers.lightgbm_frozen()
        vowpal = peers.vw_tuned(DELAY) if stream.kind in ("binary", "quantity") else np.nan
        frozen = [frozen_loss(stream, family) / trees for family in FAMILIES]
        delayed = [delayed_loss(stream, family) / vowpal for family in FAMILIES]
        ratios.append(frozen + delayed)
        print_row(stream.name, shown(trees), *times(frozen), shown(vowpal), *times(delayed))
    means = times(np.exp(np.log(ratios).mean(axis=0)))
    print_row("geometric mean", "", *means[: len(FAMILIES)], "", *means[len(FAMILIES) :])


if __name__ == "__main__":
    main()
