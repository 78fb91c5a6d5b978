"""Commands that get a pipeline started: `init` and `broker`."""

import logging
import re
import time
from pathlib import Path
from typing import Any

import click

from streamgrad.cli.options import DEFAULT_BOOTSTRAP, PORT, data_argument, file_options, files_table
from streamgrad.errors import BrokerError

log = logging.getLogger(__name__)


@click.command()
@data_argument
@click.option("--label", required=True, metavar="FIELD", help="The field to predict.")
@click.option("--name", help="Of the pipeline and its topic.  [default: the file's]")
@click.option("--bootstrap", default=DEFAULT_BOOTSTRAP, metavar="HOST:PORT", help="The broker.")
@click.option(
    "--format", "format_", type=click.Choice(["avro", "json"]), default="avro", help="Of events."
)
@file_options
def init(
    data: tuple[str, ...],
    label: str,
    name: str | None,
    bootstrap: str,
    format_: str,
    file_flags: dict[str, Any],
) -> None:
    """Print a config that suits DATA."""
    from streamgrad.formats.files import sample_events
    from streamgrad.offline.config_text import config_text
    from streamgrad.offline.infer import infer_config, infer_schema

    files = files_table(None, file_flags)
    events = sample_events(data, files)
    name = (
        name or "-".join(re.findall(r"[A-Za-z0-9_]+", Path(data[0]).name.split(".")[0])) or "events"
    )
    schema = infer_schema(events, name) if format_ == "avro" else None
    text = config_text(
        infer_config(events, label),
        name=name,
        bootstrap=bootstrap,
        topic=name,
        format=format_,
        schema=schema,
        files=files,
    )
    click.echo(text.rstrip())


@click.command()
@click.option("--port", type=PORT, default=9092, help="To listen on, at 127.0.0.1.")
@click.option(
    "--dir", "folder", type=Path, default="kafka-data", help="Where Kafka keeps its data."
)
def broker(port: int, folder: Path) -> None:
    """Run one Apache Kafka node on this machine."""
    from streamgrad.consumers.service import StopSignal
    from streamgrad.kafka.broker import KAFKA_VERSION, LocalBroker

    should_stop = StopSignal()
    with LocalBroker(folder, port) as node:
        log.info("Kafka %s is ready at %s; Ctrl-C stops it", KAFKA_VERSION, node.address)
        while not should_stop():
            if node.exit_code() is not None:
                raise BrokerError(f"Kafka has stopped; see {node.log_path}")
            time.sleep(0.1)


COMMANDS = (init, broker)
