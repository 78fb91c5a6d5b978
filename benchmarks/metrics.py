"""What metrics cost: python -m benchmarks.metrics --events 3000000

Runs a worker and a reducer over the same topic with metrics off, and then scraped every second,
and compares their CPU time. Noise can hide so small a difference, so single scrapes are timed too.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import psutil

from benchmarks.clicks import FEATURES, SCHEMA, click_batches
from streamgrad.config import load_config
from streamgrad.consumers.reader import PipelineReader
from streamgrad.kafka.broker import LocalBroker, free_port
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.simulators.simulation import publish_tables

USUAL_INTERVAL_S = 15
SCRAPES = 100


def write_config(folder, name, broker):
    path = folder / f"{name}.toml"
    path.write_text(
        f'name = "{name}"\nkafka."bootstrap.servers" = "{broker}"\nlabel.field = "y"\n'
        f"source = {{topic = 'clicks', schema = '{json.dumps(SCHEMA)}'}}\n"
        + "".join(f"features.{kind} = {json.dumps(names)}\n" for kind, names in FEATURES.items())
    )
    return path


def scrape(port):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        response.read()


def cpu_s(process):
    return sum(process.cpu_times()[:2])


def scrape_cpu_s(process, port):
    """Includes what the idle service spends meanwhile, so it errs on the high side."""
    before_s = cpu_s(process)
    for _ in range(SCRAPES):
        scrape(port)
    return (cpu_s(process) - before_s) / SCRAPES


def learn(path, events, scraped):
    """CPU seconds to learn the topic, and each service's for one scrape."""
    ports, processes = {"worker": free_port(), "reducer": free_port()}, {}
    try:
        for service, port in ports.items():
            command = [sys.executable, "-m", "streamgrad", "-q", service, "-c", path]
            flags = [f"--metrics-port={port}"] if scraped else []
            processes[service] = psutil.Popen(command + flags, stdin=subprocess.DEVNULL)
        with closing(PipelineReader(load_config(path))) as reader:
            while not (model := reader.model()) or model.head.total("learned") < events:
                time.sleep(1)
                for port in ports.values() if scraped else ():
                    with suppress(OSError):  # not listening yet
                        scrape(port)
                if any(process.poll() is not None for process in processes.values()):
                    sys.exit("A service stopped; its message is above.")
        took_s = sum(map(cpu_s, processes.values()))
        scrapes = {name: scrape_cpu_s(processes[name], ports[name]) for name in ports if scraped}
        return took_s, scrapes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, LocalBroker(folder := Path(name)) as broker:
        config = load_config(write_config(folder, "publisher", broker.address))
        publisher = Publisher(config, Cluster(config.kafka_properties()))
        sum(publish_tables(config, publisher, click_batches(options.events), lambda: False))
        ratios = []
        for repeat in range(options.repeats):
            off_s, _ = learn(
                write_config(folder, f"off{repeat}", broker.address), options.events, False
            )
            on_s, scrapes = learn(
                write_config(folder, f"on{repeat}", broker.address), options.events, True
            )
            ratios.append(on_s / off_s)
    print("CPU time when scraped every second, against no metrics, start-up included:")
    print(f"  median {statistics.median(ratios):.3f} of {', '.join(f'{r:.3f}' for r in ratios)}")
    print(f"One scrape, and its share of a core at one in {USUAL_INTERVAL_S} s:")
    for service, took_s in scrapes.items():
        print(f"  {service}: {took_s * 1000:.1f} ms, {took_s / USUAL_INTERVAL_S:.2%}")


if __name__ == "__main__":
    main()
