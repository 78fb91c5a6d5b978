"""Sends a simulator's events to a topic or to a file."""

from collections.abc import Callable, Iterator

import pyarrow as pa
from pyarrow import csv

from streamgrad.config import Config
from streamgrad.formats.batches import FileBatch
from streamgrad.formats.output import replacing
from streamgrad.producers.encoding import EventEncoder
from streamgrad.producers.publisher import Publisher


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
