"""The served cost that a pipeline reports, against what a client of `serve` measures.

The client asks about each row, and publishes it with its label 1,000 rows later.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import streamgrad
from benchmarks.harness import print_header, print_row
from benchmarks.streams import as_json, find_streams, json_pipeline
from streamgrad.kafka.broker import LocalBroker, free_port
from streamgrad.model.costs import Sums
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.simulators.players import ServerClient
from testbed.pipeline import wait_for

DELAY = 1000
ROWS_A_REQUEST = 100


def measure_both(stream, rows, pipeline):
    events = as_json(pd.read_csv(stream.path, nrows=rows))
    first, predictions, port = len(events) // 2 // 1000 * 1000, [], free_port()
    pipeline.edit("[label]", f"[sync]\ninterval_s = 0.01\n[label]\ndelay = {DELAY}")
    publisher = Publisher(pipeline.config, pipeline.cluster, 1)
    publisher.publish(events[: first - DELAY])
    pipeline.start("--quiet", "run")
    pipeline.start("--quiet", "serve", "--port", port)
    client = ServerClient(f"127.0.0.1:{port}", is_starting=True)
    with streamgrad.follow(pipeline.config_path, timeout_s=120) as live:
        for start in range(first, len(events), ROWS_A_REQUEST):
            # The model is then 1,000 rows old for the middle row of a request.
            known = start - DELAY + ROWS_A_REQUEST // 2
            publisher.publish(events[publisher.published : known])
            publisher.confirm()
            while live.state.head.total("learned") < known:
                time.sleep(0.002)
            time.sleep(0.01)  # for the server to get there too
            asked = list(map(json.loads, events[start : start + ROWS_A_REQUEST]))
            predictions += client.ask("/predict", {"events": asked})["predictions"]
        publisher.publish(events[publisher.published :])
        publisher.confirm()
        wait_for(lambda: live.state.head.total("learned") == len(events))
        blocks = live.state.costs.blocks()
    client.close()
    reported = Sums.over(blocks[blocks[:, 0].cumsum() > first]).mean_served_cost()
    return reported, stream.loss(
        stream.costs_of(stream.labels[first : len(events)], np.array(predictions))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of CSV files whose label is y, and 0 or 1")
    parser.add_argument("--only", nargs="*", default=(), metavar="STREAM")
    parser.add_argument("--rows", type=int, default=100_000, help="of each; half are scored")
    arguments = parser.parse_args()
    print_header("stream", "reported", "the client's", "ratio")
    with tempfile.TemporaryDirectory() as folder, LocalBroker(Path(folder) / "kafka") as broker:
        for stream in find_streams(arguments.folder, arguments.only):
            with json_pipeline(stream, broker.address, Path(folder)) as pipeline:
                reported, measured = measure_both(stream, arguments.rows, pipeline)
            print_row(
                stream.name, f"{reported:.4f}", f"{measured:.4f}", f"{reported / measured:.3f}"
            )


if __name__ == "__main__":
    main()
