"""How many workers at full speed one reducer feeds, on real Kafka.

A worker and a reducer run as separate processes over a backlog of clicks. Once the model is past
its youth, the CPU time of each is read twice. One reducer's core feeds as many workers as its time
goes into one worker's. That is a floor: partials that arrive together share a commit.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import STREAMGRAD, print_header, print_row, streamgrad
from benchmarks.loads import Load
from benchmarks.shapes import CLICKS
from streamgrad.config import load_config
from streamgrad.consumers.reader import PipelineReader
from streamgrad.kafka.broker import LocalBroker

SETTLED_SHARE = 0.25  # of the events, before measuring starts


def reading_at(events, reader, services):
    """The model's head and each service's CPU time, once it has learned so many events."""
    while not (model := reader.model()) or model.head.total("learned") < events:
        if any(service.poll() is not None for service in services):
            raise SystemExit("a service has stopped")
        time.sleep(0.02)
    return model.head, [sum(psutil.Process(s.pid).cpu_times()[:2]) for s in services]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=8_000_000)
    events = parser.parse_args().events
    streamgrad("compile")
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as broker:
        path = Load(CLICKS, events, Path(name), broker.address, writes_text=False).new_config()
        reader = PipelineReader(load_config(path))
        services = [
            subprocess.Popen([STREAMGRAD, "-q", role, "-c", path]) for role in ("worker", "reducer")
        ]
        try:
            (first, before), (last, after) = (
                reading_at(n, reader, services) for n in (events * SETTLED_SHARE, events)
            )
        finally:
            for service in services:
                service.terminate()
                service.wait()
            reader.close()
    worker_s, reducer_s = (end - start for start, end in zip(before, after, strict=True))
    learned, syncs = last.total("learned") - first.total("learned"), last.version - first.version
    print_header("past start-up", "measured")
    print_row("events a CPU-s, worker", f"{learned / worker_s:,.0f}")
    print_row("events a CPU-s, worker and reducer", f"{learned / (worker_s + reducer_s):,.0f}")
    print_row("events a commit", f"{learned / syncs:,.0f}")
    print_row("MB a commit", f"{(last.commit_bytes - first.commit_bytes) / syncs / 1e6:.1f}")
    print_row("commits a CPU-s of the reducer", f"{syncs / reducer_s:.1f}")
    print_row("workers that one reducer's core feeds", f"{worker_s / reducer_s:.1f}")


if __name__ == "__main__":
    main()
