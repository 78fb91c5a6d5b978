"""What simulators share: their config, and sending their events to a topic or to a file."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import pyarrow as pa
from pyarrow import csv

from streamgrad.config import Config
from streamgrad.files.batches import FileBatch
from streamgrad.files.output import replacing
from streamgrad.producers.encoding import EventEncoder
from streamgrad.producers.publisher import Publisher

Ask = Callable[[str, dict[str, Any]], Any]  # a server's answer to a path and a request

_CONFIG = """\
name = {name}

[kafka]
"bootstrap.servers" = {bootstrap}

{tables}
[source]
topic = {name}
{source}
"""
_JOIN = """
[join]
window_s = 1.0
grace_s = 0.25
partitions = 4
"""


class Visit(NamedTuple):
    """The expected gain from one user: the server's, an oracle's, and a simple rule's."""

    gain: float
    oracle: float
    baseline: float
    outcomes: list[dict[str, Any]]
    top_gain: float | None = None  # of a page's first result


class Simulator(Protocol):
    measure: str
    baseline: str

    def visit(self, ask: Ask) -> Visit:
        """One user comes, and the server is asked what to show."""

    def events(self, count: int | None) -> Iterator[pa.RecordBatch]:
        """Labelled events of random choices: `count` of them, or without end."""


def simulator_config(
    name: str, bootstrap: str, tables: str, loop: bool, schema: str | None = None
) -> str:
    source = 'format = "json"'
    if schema and not loop:
        source = f"format = \"avro\"\nschema = '''{schema}'''"
    quoted = {"name": json.dumps(name), "bootstrap": json.dumps(bootstrap)}
    return _CONFIG.format(**quoted, tables=tables, source=source) + (_JOIN if loop else "")


def publish_tables(
    config: Config,
    publisher: Publisher,
    tables: Iterator[pa.RecordBatch],
    should_stop: Callable[[], bool],
) -> Iterator[int]:
    """Publish, and tell how many more events are out as it goes."""
    encoder = EventEncoder(config)
    for table in tables:
        payloads = encoder.encode(FileBatch(table, "the simulator", publisher.published))
        for start in range(0, len(payloads), step := publisher.events_a_step(len(payloads))):
            if should_stop():
                break
            publisher.publish(part := payloads[start : start + step])
            yield len(part)
        if should_stop():
            break
    publisher.confirm()


def write_tables(tables: Iterator[pa.RecordBatch], path: str) -> None:
    with replacing(path) as file:
        for number, table in enumerate(tables):
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))
