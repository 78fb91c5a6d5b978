"""The `broker` command."""

import logging
import time
from pathlib import Path

import click

from streamgrad.cli.options.common import (
    PORT,
)
from streamgrad.errors import BrokerError

log = logging.getLogger(__name__)


@click.command()
@click.option("--port", type=PORT, default=9092, help="To listen on, at 127.0.0.1.")
@click.option(
    "--dir", "folder", type=Path, default="kafka-data", help="Where Kafka keeps its data."
)
def broker(port: int, folder: Path) -> None:
    """Run one Apache Kafka node on this machine."""
    from streamgrad.consumers.runtime.service import StopSignal
    from streamgrad.kafka.broker import KAFKA_VERSION, LocalBroker

    should_stop = StopSignal()
    with LocalBroker(folder, port) as node:
        log.info("Kafka %s is ready at %s; Ctrl-C stops it", KAFKA_VERSION, node.address)
        while not should_stop():
            if node.exit_code() is not None:
                raise BrokerError(f"Kafka has stopped; see {node.log_path}")
            time.sleep(0.1)
