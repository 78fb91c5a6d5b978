"""Loss on the second half of each table, as a user meets it, beside the peers'.

Delayed: each row is predicted by the model of 1,000 rows before. Frozen: a model is trained on the
first 50, 60, 70, 80 and 90% of the rows, and scores the next tenth.
"""

import argparse
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from benchmarks.harness import print_header, print_row
from benchmarks.peers import Peers
from benchmarks.streams import find_streams
from streamgrad.training.online.rounds import Rounds
from testbed.guarded import Guarded
from testbed.learning import as_slice

DELAY = 1000


def delayed_loss(stream):
    scores, config = [], replace(stream.config, label=replace(stream.config.label, delay=DELAY))
    rounds = Rounds(config, 1, on_scores=scores.append)
    rounds.learn(as_slice(stream.cells))
    rounds.finish()
    found = np.hstack([(part.labels, part.served_predictions) for part in scores])
    return stream.loss(*found[:, stream.rows // 2 :])


def frozen_loss(stream, shuffled=False):
    scored = []
    for start, stop in stream.tenths():
        rows = np.random.default_rng(0).permutation(start) if shuffled else np.arange(start)
        scored.append(stream.score(stream.learn(rows), np.arange(start, stop)))
    return stream.loss(*np.hstack(scored))


def constant_loss(stream):
    labels = stream.labels
    means = [np.full(stop - start, labels[:start].mean()) for start, stop in stream.tenths()]
    return stream.loss(labels[stream.rows // 2 :], np.hstack(means))


def held_commits(stream):
    return sum(map(bool, Guarded(stream.config, 500).learn_cells(stream.cells)))


def shown(loss):
    return f"{loss:.4g}" if loss < 1000 else f"{loss:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    arguments = parser.parse_args()
    print_header(
        "stream", "delayed", "VW tuned", "ratio", "frozen", "shuffled", "constant", "commits held"
    )
    ratios = []
    for stream in find_streams(arguments.folder, arguments.only):
        ours, theirs = delayed_loss(stream), Peers(stream).vw_tuned(DELAY)
        ratios.append(ours / theirs)
        frozen = frozen_loss(stream), frozen_loss(stream, shuffled=True), constant_loss(stream)
        print_row(
            stream.name,
            shown(ours),
            shown(theirs),
            f"{ratios[-1]:.3f}",
            *map(shown, frozen),
            held_commits(stream),
        )
    print_row("geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.3f}", *[""] * 4)


if __name__ == "__main__":
    main()
