"""Speed beside Vowpal Wabbit: from Kafka, on files, and on events of other shapes."""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from pyarrow import csv

from benchmarks.harness import STREAMGRAD, Usage, measure, print_header, print_row, streamgrad
from benchmarks.shapes import CLICKS, SHAPES
from streamgrad.config import parse_config
from streamgrad.kafka.broker import LocalBroker
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.publisher import Publisher

PARTS = ("kafka", "files", "shapes")
BINDING_SHARE = 0.1  # of the events, since the binding is slow
SMALL_ROWS = 1000

_names = (f"speed{number}" for number in itertools.count())


class Load:
    """The same rows as a topic, as Vowpal Wabbit text and as CSV."""

    def __init__(self, shape, rows, folder, broker=None, writes_csv=False, writes_text=True):
        self.shape, self.rows, self.folder, self._broker = shape, rows, folder, broker or "none"
        self.text_path, self.csv_path = folder / "rows.vw", folder / "rows.csv"
        self._topic = next(_names)
        config = parse_config(shape.config("unused", self._topic, self._broker))
        self._cluster = broker and Cluster(config.kafka_properties())
        publisher = broker and Publisher(config, self._cluster, shape.partitions)
        with self.text_path.open("w") as text, self.csv_path.open("wb") as table:
            for number, batch in enumerate(shape.batches(rows)):
                if writes_text:
                    text.writelines(shape.vowpal_lines(batch))
                if publisher:
                    publisher.publish(shape.payloads(batch))
                if writes_csv:
                    csv.write_csv(
                        batch,
                        table,
                        csv.WriteOptions(include_header=number == 0, quoting_style="none"),
                    )
        if publisher:
            publisher.confirm()

    def new_config(self):
        """Of a pipeline that has learned nothing yet."""
        path = self.folder / "config.toml"
        path.write_text(self.shape.config(next(_names), self._topic, self._broker))
        return path

    def run_pipeline(self, workers=1):
        with (self.folder / "status").open("w+") as output:
            options = ("-c", self.new_config(), f"--workers={workers}", "--until-end", "--json")
            usage = measure(STREAMGRAD, "--quiet", "run", *options, stdout=output)
            output.seek(0)
            if json.load(output)["learned"] != self.rows:
                raise SystemExit("the pipeline did not learn every event")
        return usage

    def run_consumer(self, kind, events):
        return measure(
            sys.executable, "-m", "benchmarks.consumers", kind, self.new_config(), events
        )

    def delete(self):
        self._cluster.admin.delete_topics([self._topic])[self._topic].result()


def compare(contenders, repeats):
    """Medians, with the contenders taking turns so that all meet the same conditions."""
    runs = [[run() for run in contenders.values()] for _ in range(repeats)]
    return dict(zip(contenders, map(Usage.median, zip(*runs, strict=True)), strict=True))


def figures(usage):
    return f"{usage.cpu_s:.2f}", f"{usage.wall_s:.2f}", f"{usage.peak_mb:,.0f}"


def from_kafka(load, vowpal, repeats):
    flags, cache = load.shape.vowpal_flags(), ("--cache_file", load.folder / "rows.cache")
    measure(*vowpal, "-d", load.text_path, *flags, *cache)
    few = int(load.rows * BINDING_SHARE)
    contenders = {
        "streamgrad, a worker and the reducer": load.run_pipeline,
        "streamgrad, two workers and the reducer": lambda: load.run_pipeline(2),
        "Vowpal Wabbit, its text file": lambda: measure(*vowpal, "-d", load.text_path, *flags),
        "Vowpal Wabbit, its binary cache": lambda: measure(
            *vowpal, "-d", load.text_path, *flags, *cache
        ),
        "confluent-kafka + fastavro + its binding": lambda: load.run_consumer("binding", few),
        "a consumer that only reads": lambda: load.run_consumer("read-only", load.rows),
    }
    print_header(
        "from Kafka", "events", "CPU s", "wall s", "peak MB", "events a CPU-s", "streamgrad is"
    )
    ours = None
    for name, usage in compare(contenders, repeats).items():
        events = few if "binding" in name else load.rows
        ours = ours or events / usage.cpu_s
        rate = events / usage.cpu_s
        print_row(name, f"{events:,}", *figures(usage), f"{rate:,.0f}", f"{ours / rate:.2f}x")


def on_files(load, vowpal, repeats):
    model, weights, flags = (
        load.folder / "model",
        load.folder / "weights",
        load.shape.vowpal_flags(),
    )
    ours = {
        "train": ("train", load.csv_path, "-c", load.new_config(), "-o", model),
        "predict": ("predict", model, load.csv_path),
        "evaluate": ("evaluate", model, load.csv_path),
        "inspect": ("inspect", model),
        "init": ("init", load.csv_path, "--label=y"),
        "--help": ("--help",),
    }
    theirs = {
        "train": (*flags, "-f", weights),
        "predict": ("--quiet", "-t", "-i", weights, "-p", "/dev/null"),
    }
    for name, arguments in ours.items():
        contenders = {"ours": lambda arguments=arguments: measure(STREAMGRAD, *arguments)}
        if name in theirs:
            contenders["theirs"] = lambda name=name: measure(
                *vowpal, "-d", load.text_path, *theirs[name]
            )
        usage, *peer = compare(contenders, repeats).values()
        beside = (*figures(peer[0]), f"{peer[0].wall_s / usage.wall_s:.2f}x") if peer else [""] * 4
        print_row(f"`{name}`", f"{load.rows:,}", *figures(usage), *beside)


def of_shape(load, vowpal, repeats):
    peer = (*vowpal, "-d", load.text_path, *load.shape.vowpal_flags())
    ours, theirs = compare(
        {"ours": load.run_pipeline, "theirs": lambda: measure(*peer)}, repeats
    ).values()
    ratio = f"{theirs.cpu_s / ours.cpu_s:.2f}x"
    print_row(load.shape.name, f"{load.rows:,}", *figures(ours), *figures(theirs), ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--shapes", nargs="+", default=[shape.name for shape in SHAPES[1:]])
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--vw", help='a command in place of the wheel\'s, such as "vw --onethread"')
    arguments = parser.parse_args()
    vowpal = arguments.vw.split() if arguments.vw else [sys.executable, "-m", "vowpalwabbit"]
    streamgrad("compile")
    usage = ("CPU s", "wall s", "peak MB")
    both = (*usage, *(f"VW {name}" for name in usage))
    with tempfile.TemporaryDirectory() as name, LocalBroker(Path(name) / "kafka") as broker:
        folder, parts, repeats = Path(name), arguments.parts, arguments.repeats
        if "kafka" in parts or "files" in parts:
            load = Load(
                CLICKS,
                arguments.events,
                folder,
                "kafka" in parts and broker.address,
                "files" in parts,
            )
        if "kafka" in parts:
            from_kafka(load, vowpal, repeats)
            load.delete()
        if "files" in parts:
            print_header("on CSV", "rows", *both, "in wall time")
            on_files(load, vowpal, repeats)
            on_files(Load(CLICKS, SMALL_ROWS, folder, writes_csv=True), vowpal, repeats)
        if "shapes" in parts:
            print_header("from Kafka", "events", *both, "in CPU time")
            for shape in (shape for shape in SHAPES if shape.name in arguments.shapes):
                load = Load(shape, int(arguments.events * shape.rows), folder, broker.address)
                of_shape(load, vowpal, repeats)
                load.delete()


if __name__ == "__main__":
    main()
