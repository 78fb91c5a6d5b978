"""Drives the installed command, as a user would."""

import json
import subprocess
import sys
import time
from pathlib import Path

from streamgrad.config import load_config
from streamgrad.kafka.cluster import Cluster
from streamgrad.kafka.topics import read_ranges
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.simulators.shipping import shipping_config

COMMAND = str(Path(sys.executable).with_name("streamgrad"))
FLIGHTS = Path(__file__).parent.parent / "examples" / "flights.csv.gz"
FLIGHT_ROWS = 20_460


def streamgrad(*arguments, fails=False, **options):
    """Run a command to its end, and give its output, or its message if it is to fail."""
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert bool(done.returncode) == fails, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stderr if fails else done.stdout


def report(*arguments):
    return json.loads(streamgrad(*arguments, "--json"))


def wait_for(condition, timeout_s=90):
    """Give the first true value of `condition`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


class Pipeline:
    """Starts with the shipping simulator's config; write another to `config_path` to change it."""

    def __init__(self, name, broker, folder):
        self.name, self.broker, self.folder = name, broker, folder
        self.config_path = folder / f"{name}.toml"
        sync = "[sync]\nwarmup_s = 0.5\nalone_events = 0\n"  # so that small tests merge too
        self.config_path.write_text(shipping_config(name, broker) + sync)
        self.services = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for service in self.services:
            service.kill()
            service.wait()

    @property
    def config(self):
        return load_config(self.config_path)

    @property
    def cluster(self):
        return Cluster(self.config.kafka_properties())

    def edit(self, old, new):
        text = self.config_path.read_text()
        assert old in text
        self.config_path.write_text(text.replace(old, new, 1))

    def run(self, *arguments, **options):
        return streamgrad(*arguments, "-c", self.config_path, **options)

    def report(self, *arguments):
        return report(*arguments, "-c", self.config_path)

    def start(self, *arguments):
        """Start a service; its log goes to the test's stderr."""
        self.services.append(
            subprocess.Popen([COMMAND, *map(str, arguments), "-c", self.config_path])
        )
        return self.services[-1]

    def publish(self, payloads, partitions=None, keys=None):
        publisher = Publisher(self.config, self.cluster, partitions)
        publisher.publish(payloads, keys)
        publisher.confirm()

    def messages(self, topic):
        cluster = self.cluster
        partitions = cluster.partitions([topic])
        firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)
        ranges = {p: range(firsts[p], ends[p]) for p in partitions}
        return [m for batch in read_ranges(cluster, f"{self.name}.readers", ranges) for m in batch]
