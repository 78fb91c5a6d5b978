"""What Protobuf, derived fields and windows cost; and the windows' memory over many keys."""

import argparse
import json
import resource
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import clicks
from benchmarks.harness import USAGE, compare, figures, print_header, print_row, streamgrad
from benchmarks.loads import Load
from benchmarks.shapes import CLICKS
from streamgrad.events.stream import EventSlice
from streamgrad.files.arrow.columns import decode_columns
from streamgrad.kafka.broker import LocalBroker
from streamgrad.training.online.rounds import Rounds
from testbed.computed import computing

DERIVED = ["I1 / I2", "log(1 + I3)", "abs(I4 - I5)", "max(I6, I7)", "I8 > I9"]
WINDOWS = [
    'by = "C1", over = "1h"',
    'by = "C1", over = "1d", sum = "I1"',
    'by = "C1", since_last = true',
    'by = "C2", over = "1h"',
    'by = "C3", over = "1d", mean = "y"',
]
_TABLES = [f"derived.d{n} = {json.dumps(text)}" for n, text in enumerate(DERIVED)]
_TABLES += [f"windows.w{n} = {{ {text} }}" for n, text in enumerate(WINDOWS)]
COMPUTED = replace(
    CLICKS,
    features=clicks.FEATURES
    | {"numeric": [*clicks.COUNTS, *(f"{k}{n}" for k in "dw" for n in range(5))]},
    more_config="\n".join(_TABLES),
)


def from_kafka(events, repeats):
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as broker:
        shapes = {
            "Avro": CLICKS,
            "Avro, 5 derived fields and 5 windows": replace(COMPUTED, name="computed"),
            "Protobuf": replace(CLICKS, name="protobuf", format="protobuf"),
        }
        loads = {
            k: Load(s, events, Path(name), broker.address, writes_text=False)
            for k, s in shapes.items()
        }
        usages = compare({key: load.run_pipeline for key, load in loads.items()}, repeats)
    print_header(f"{events:,} clicks", *USAGE, "CPU time against Avro")
    for key, usage in usages.items():
        print_row(key, *figures(usage), f"{usage.cpu_s / usages['Avro'].cpu_s - 1:+.0%}")


def over_many_keys(keys):
    windows = {"count": {"by": "id", "over": "1h"}}
    rounds = Rounds(
        computing(windows=windows, model={"window_keys": 500_000}), 1, keeps_windows=True
    )
    print_header("distinct keys", "peak MB")
    for start in range(0, keys, step := 500_000):
        ids = np.arange(start, start + step)
        table = pa.record_batch({"id": ids, "at": 1.7e9 + ids / 1000, "y": ids % 2})
        for cells in decode_columns(table, rounds.model.spec.tree()):
            rounds.learn(EventSlice(cells, "the keys", range(len(cells.status))))
        if (start + step) % (keys // 5) < step:
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print_row(f"{start + step:,}", f"{peak_mb:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--keys", type=int, default=50_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    streamgrad("compile")
    if options.keys:
        over_many_keys(options.keys)
    from_kafka(options.events, options.repeats)
