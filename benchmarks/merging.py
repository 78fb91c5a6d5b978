"""What more workers cost in held-out loss, against one worker."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import print_header, print_row, streamgrad
from benchmarks.streams import find_streams
from streamgrad.api import load
from streamgrad.kafka.broker import LocalBroker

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
            stream.loss(*stream.score(stream.learn(learned, *s)[0], held)) / SEEDS for s in settings
        ]
    return [f"{losses[0]:.5g}", *(f"{loss / losses[0] - 1:+.1%}" for loss in losses[1:])]


def skewed_keys(frame):
    """Keys by a feature's value, which send 90% of the rows to one of four partitions."""
    column = frame.select_dtypes("number").drop(columns="y").iloc[:, -1:].squeeze(axis=1)
    values = frame.iloc[:, 0].str.len() if column.empty else column.fillna(0)
    ranks = values.rank(method="first", pct=True)
    keys = np.array(["k0", "k1", "k2", "k3"])
    return keys[np.searchsorted([0.9, 0.9333, 0.9667], ranks)]


def on_kafka(stream, shuffled, broker, folder):
    learned, held = split(stream, 0, shuffled)
    labels, predictions = stream.score(stream.learn(learned)[0], held)
    alone, cells = stream.loss(labels, predictions), []
    frame = pd.read_csv(stream.path, dtype=str, keep_default_na=False).iloc[learned]
    frame.assign(key=skewed_keys(pd.read_csv(stream.path).iloc[learned])).to_csv(
        folder / "rows.csv", index=False
    )
    for keyed in (False, True):
        name, config = f"{stream.name}-{shuffled}-{keyed}", folder / "config.toml"
        config.write_text(
            streamgrad("init", stream.path, "--label=y", f"--name={name}", f"--bootstrap={broker}")
        )
        streamgrad(
            "produce", "-c", config, folder / "rows.csv", "--partitions=4", *["--key=key"] * keyed
        )
        streamgrad("run", "-c", config, "--workers=4", "--until-end")
        streamgrad("export", "-c", config, "-o", folder / "model", "--no-feature-names")
        labels, predictions = stream.score(load(folder / "model"), held)
        cells.append(f"{stream.loss(labels, predictions) / alone - 1:+.1%}")
    return [*cells, f"{predictions.mean() / labels.mean():.3f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument(
        "--shuffle", action="store_true", help="the rows first, which takes drift away"
    )
    parser.add_argument(
        "--kafka", action="store_true", help="run 4 worker processes on a real broker"
    )
    arguments = parser.parse_args()
    streams = find_streams(arguments.folder, arguments.only)
    if not arguments.kafka:
        print_header("stream", "1 worker", "4", "16", "64", "mean of 4", "mean of 16")
        for stream in streams:
            print_row(stream.name, *on_files(stream, arguments.shuffle))
        return
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder) / "kafka") as broker:
        print_header("stream", "4 workers", "keyed 90/10", "its mean prediction / true mean")
        for stream in streams:
            print_row(
                stream.name, *on_kafka(stream, arguments.shuffle, broker.address, Path(folder))
            )


if __name__ == "__main__":
    main()
