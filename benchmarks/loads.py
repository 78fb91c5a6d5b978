"""The same seeded rows as a topic, as Vowpal Wabbit text and as CSV."""

import itertools
import sys
from dataclasses import replace

from pyarrow import csv

from benchmarks.harness import STREAMGRAD, measure, measure_json
from streamgrad.config import parse_config
from streamgrad.kafka.cluster import Cluster
from streamgrad.producers.publisher import Publisher

SMALL_ROWS = 1000

_names = (f"speed{number}" for number in itertools.count())


def _read_through(paths):
    """So that no contender pays for a cold page cache."""
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


class Load:
    """A broker keeps its data in `folder / "kafka"`."""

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

    def new_config(self, **changes):
        """Of a pipeline that has learned nothing yet."""
        path = self.folder / "config.toml"
        path.write_text(
            replace(self.shape, **changes).config(next(_names), self._topic, self._broker)
        )
        return path

    def measure_on(self, path, *command):
        _read_through([path])
        return measure(*command)

    def _read_topic_through(self):
        _read_through(self.folder.glob(f"kafka/**/{self._topic}-*/*.log"))

    def run_pipeline(self, workers=1, program=STREAMGRAD, **changes):
        self._read_topic_through()
        options = (
            "-c",
            self.new_config(**changes),
            f"--workers={workers}",
            "--until-end",
            "--json",
        )
        usage, status = measure_json(program, "--quiet", "run", *options)
        if status["learned"] != self.rows:
            raise SystemExit("the pipeline did not learn every event")
        return usage

    def run_consumer(self, kind, events):
        self._read_topic_through()
        return measure(
            sys.executable, "-m", "benchmarks.consumers", kind, self.new_config(), events
        )

    def delete(self):
        self._cluster.admin.delete_topics([self._topic])[self._topic].result()
