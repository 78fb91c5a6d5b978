"""Commands that write events: `produce` and `simulate`."""

from pathlib import Path
from typing import Any

import click

from streamgrad.cli.options import (
    DEFAULT_BOOTSTRAP,
    config_option,
    data_argument,
    file_options,
    files_table,
    json_option,
    read_config,
)
from streamgrad.cli.output import progress, show

partitions_option = click.option(
    "--partitions", type=click.IntRange(1, 10_000), help="Of the topic, if it is new.  [default: 8]"
)
rate_option = click.option(
    "--rate", type=click.FloatRange(0, min_open=True), help="Events a second.  [default: flat out]"
)


def _published_text(report: dict[str, Any]) -> str:
    return f"Published {report['published']:,} events to {report['topic']}."


@click.command()
@config_option()
@data_argument
@partitions_option
@click.option("--key", metavar="FIELD", help="Partition by this field, not evenly.")
@rate_option
@json_option
@file_options
def produce(
    config_path: Path,
    data: tuple[str, ...],
    partitions: int | None,
    key: str | None,
    rate: float | None,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Publish the rows of DATA as events, creating the topic if need be."""
    config = read_config(config_path)
    from streamgrad.offline.events import Data
    from streamgrad.producers.files import publish_files

    with progress("Publishing") as advance:
        files = Data(data, files_table(config, file_flags), advance)
        published = publish_files(config, files, partitions, key, rate)
    show(
        {"published": published, "topic": config.require_source().topics[0]},
        as_json,
        _published_text,
    )


@click.group()
def simulate() -> None:
    """Publish the events of a seeded, simulated service."""


@simulate.command()
@config_option(required=False)
@click.option("-o", "--output", metavar="FILE", help="In place of -c: write a CSV file.")
@click.option("--print-config", is_flag=True, help="Print a config for these events, and stop.")
@click.option(
    "--bootstrap", default=DEFAULT_BOOTSTRAP, metavar="HOST:PORT", help="For --print-config."
)
@click.option("--events", type=click.IntRange(0), default=100_000, help="How many; 0 for no end.")
@click.option(
    "--shift-at", type=click.IntRange(0), help="The event from which users mind the price more."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, help="The same seed gives the same events."
)
@partitions_option
@rate_option
@json_option
def shipping(
    config_path: Path | None,
    output: str | None,
    print_config: bool,
    bootstrap: str,
    events: int,
    shift_at: int | None,
    seed: int,
    partitions: int | None,
    rate: float | None,
    as_json: bool,
) -> None:
    """Users are offered $10 to $50 to ship a parcel, and accept or not."""
    from streamgrad.consumers.service import StopSignal
    from streamgrad.kafka.cluster import Cluster
    from streamgrad.producers.publisher import Publisher
    from streamgrad.producers.shipping import Shipping, shipping_config
    from streamgrad.producers.simulation import publish_tables, write_tables

    if [bool(config_path), bool(output), print_config].count(True) != 1 or (output and not events):
        raise click.UsageError(
            "Give one of -c FILE, -o FILE (with some --events) and --print-config."
        )
    tables = Shipping(seed, shift_at).events(events or None)
    if output:
        write_tables(tables, output)
    elif config_path:
        config, signalled = read_config(config_path), StopSignal()
        publisher = Publisher(config, Cluster(config.kafka_properties()), partitions, rate)
        with progress("Publishing") as advance:
            for count in publish_tables(config, publisher, tables, signalled):
                if advance:
                    advance(count, publisher.published / events if events else None)
        report = {"published": publisher.published, "topic": config.require_source().topics[0]}
        show(report, as_json, _published_text)
    else:
        click.echo(shipping_config("shipping", bootstrap).rstrip())


COMMANDS = (produce, simulate)
