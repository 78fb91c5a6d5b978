"""The `replay` command."""

from __future__ import annotations

from pathlib import Path

import click

from streamgrad.cli.display.output import progress, show
from streamgrad.cli.display.results import published_text
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    rate_option,
    read_config,
)


@click.command()
@config_option()
@click.argument("path", metavar="FILE")
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    help="Of the topic, if it is new.  [default: as recorded]",
)
@rate_option
@click.option(
    "--speed",
    type=click.FloatRange(1e-3),
    help="A multiple of the events' own pace; 1 is real time.",
)
@click.option("--new-timestamps", is_flag=True, help="Stamp events with the present time.")
@json_option
def replay(
    config_path: Path,
    path: str,
    partitions: int | None,
    rate: float | None,
    speed: float | None,
    new_timestamps: bool,
    as_json: bool,
) -> None:
    """Publish a recording, or a dump from `kcat -J`, to the source topic."""
    if rate and speed:
        raise click.UsageError("Give either --rate or --speed.")
    config = read_config(config_path)
    from streamgrad.producers import replay as replaying

    how = replaying.Replay(partitions, rate, speed, keeps_timestamps=not new_timestamps)
    with progress("Publishing") as advance:
        published = replaying.replay(config, path, how, advance)
    topic = ", ".join(config.require_source().topics)
    show({"published": published, "topic": topic}, as_json, published_text)
