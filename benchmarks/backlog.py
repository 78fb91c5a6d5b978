"""Models from backlogs on real Kafka, against one from a file of the same rows.

Each learns the first 80% of a stream, and is judged on the rest.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from confluent_kafka import Producer

from benchmarks.harness import print_header, print_row
from benchmarks.streams import as_json, find_streams, json_pipeline
from streamgrad import load
from streamgrad.kafka.broker import LocalBroker

PARTITIONS = 4
RUNS = {"1": (1, ""), "4": (4, ""), "4, from the start": (4, "alone_events = 0")}


def skewed(frame):
    """By a feature's value, so that one partition has 90% of the rows."""
    values = frame.select_dtypes("number").drop(columns="y").iloc[:, -1].fillna(0)
    return np.searchsorted([0.9, 0.9333, 0.9667], values.rank(method="first", pct=True))


def by_category(frame):
    counts = frame.drop(columns="y").nunique()
    return frame[counts[counts >= PARTITIONS].idxmin()].factorize()[0] % PARTITIONS


SPLITS = {
    "in turn": lambda frame: np.arange(len(frame)) % PARTITIONS,
    "keyed": by_category,
    "90/10": skewed,
    "by label": lambda frame: 2 * (frame["y"] > frame["y"].mean()) + np.arange(len(frame)) % 2,
}


def publish(pipeline, frame, partitions):
    """As if a row had come every 10 ms."""
    pipeline.publish([], PARTITIONS)
    producer = Producer({"bootstrap.servers": pipeline.broker, "queue.buffering.max.messages": 0})
    first_ms = int(time.time() * 1000) - 10 * len(frame)
    for n, (payload, partition) in enumerate(zip(as_json(frame), partitions, strict=True)):
        producer.produce(
            pipeline.name, payload, partition=int(partition), timestamp=first_ms + 10 * n
        )
    producer.flush()


def from_backlog(stream, frame, split, workers, sync, broker, folder):
    with json_pipeline(stream, broker, folder) as pipeline:
        pipeline.edit("[label]", f"[sync]\n{sync}\n[label]")
        publish(pipeline, frame, SPLITS[split](frame))
        pipeline.run("run", "--workers", workers, "--until-end")
        pipeline.run("export", "-o", folder / "model", "--no-feature-names")
    return load(folder / "model")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument("--splits", nargs="*", default=list(SPLITS), choices=SPLITS)
    arguments = parser.parse_args()
    print_header("stream", "workers", *(f"{split}: loss, mean" for split in arguments.splits))
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder) / "kafka") as broker:
        for stream in find_streams(arguments.folder, arguments.only):
            learned, later = np.split(np.arange(stream.rows), [stream.rows * 4 // 5])
            costs, expected = stream.score(stream.learn(learned), later)
            frame = pd.read_csv(stream.path, nrows=len(learned))
            for name, (workers, sync) in RUNS.items():
                cells = []
                for split in arguments.splits:
                    model = from_backlog(
                        stream, frame, split, workers, sync, broker.address, Path(folder)
                    )
                    found_costs, found = stream.score(model.state, later)
                    loss = stream.loss(found_costs) / stream.loss(costs)
                    cells.append(f"{loss - 1:+.1%}, {found.mean() / expected.mean() - 1:+.1%}")
                print_row(stream.name, name, *cells)


if __name__ == "__main__":
    main()
