"""Progressive loss with default settings, beside Vowpal Wabbit's and River's."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import print_header, print_row, streamgrad
from benchmarks.peers import Peers
from benchmarks.streams import find_streams


def progressive_loss(stream):
    with tempfile.TemporaryDirectory() as folder:
        output = streamgrad(
            "train", stream.path, "--label", "y", "-o", Path(folder) / "model", "--json"
        )
    loss = json.loads(output)["progressive_loss"]
    return loss if stream.is_logistic else loss**0.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    arguments = parser.parse_args()
    print_header(
        "stream",
        "rows",
        "streamgrad",
        "VW default",
        "River AdaGrad",
        "VW tuned",
        "ratio to VW tuned",
    )
    ratios = []
    for stream in find_streams(arguments.folder, arguments.only):
        peers = Peers(stream)
        losses = (
            progressive_loss(stream),
            peers.vw_default(),
            peers.river_adagrad(),
            peers.vw_tuned(),
        )
        ratios.append(losses[0] / losses[-1])
        shown = (f"{loss:.4g}" if loss < 1000 else f"{loss:,.0f}" for loss in losses)
        print_row(stream.name, f"{stream.rows:,}", *shown, f"{ratios[-1]:.3f}")
    print_row("geometric mean", *[""] * 5, f"{np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    main()
