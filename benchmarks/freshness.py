"""How long a labelled event takes to move served predictions, under a steady load."""

import argparse
import json
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np

from benchmarks.join import scratch_broker
from streamgrad.config import load_config
from streamgrad.kafka.broker import HOST, free_port
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.simulators.players import ServerClient
from streamgrad.producers.simulators.shipping import shipping_config

PROBE_EVERY_S = 0.05


def measure(server, publisher, seconds):
    """Send events of users never seen before, and watch for each to part from an unseen one."""
    waiting, delays, sent_s, stop_s = {}, [], 0.0, time.monotonic() + seconds
    while waiting or time.monotonic() < stop_s:
        if sent_s + PROBE_EVERY_S < (now_s := time.monotonic()) < stop_s:
            user, sent_s = secrets.token_hex(8), now_s
            waiting[user] = sent_s
            publisher.publish([json.dumps({"user": user, "accepted": True}).encode()])
        events = [{}, *({"user": user} for user in waiting)]
        unseen, *predictions = server.ask("/predict", {"events": events})["predictions"]
        for user, prediction in zip(list(waiting), predictions, strict=True):
            if prediction != unseen:
                delays.append(time.monotonic() - waiting.pop(user))
        if now_s > stop_s + 60:
            raise SystemExit(f"{len(waiting)} events had no effect within a minute")
        time.sleep(0.005)
    return delays


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rate", type=int, default=10_000, help="events a second")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--broker", help="HOST:PORT of one to leave topics on")
    options = parser.parse_args()
    with scratch_broker(options.broker) as (folder, broker), ExitStack() as stack:
        path, port = folder / "fresh.toml", free_port()
        text = shipping_config(f"fresh{secrets.token_hex(4)}", broker)
        path.write_text(text.replace('"avro"', '"json"').partition("schema =")[0])
        config = load_config(path)
        publisher = Publisher(config, Cluster(config.kafka_properties()))
        server = ServerClient(f"{HOST}:{port}", is_starting=True)

        def start(*arguments):
            command = [sys.executable, "-m", "streamgrad", "-q", *arguments, f"--config={path}"]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(process.terminate)

        start("run", f"--workers={options.workers}")
        start("serve", f"--port={port}")
        server.ask("/predict", {"events": []})
        start("simulate", "shipping", "--events=0", f"--rate={options.rate}")
        measure(server, publisher, 5)  # to get past start-up
        partitions = (cluster := Cluster(config.kafka_properties())).partitions([config.name])
        before, began_s = sum(cluster.end_offsets(partitions).values()), time.monotonic()
        delays = measure(server, publisher, options.seconds)
        rate = (sum(cluster.end_offsets(partitions).values()) - before) / (
            time.monotonic() - began_s
        )
    middle, tail, worst = np.quantile(delays, [0.5, 0.99, 1])
    print(
        f"{len(delays):,} probes at {rate:,.0f} events/s: "
        f"median {middle:.2f} s, p99 {tail:.2f} s, worst {worst:.2f} s"
    )


if __name__ == "__main__":
    main()
