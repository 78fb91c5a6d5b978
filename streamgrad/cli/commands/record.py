"""The `record` command."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import click

from streamgrad.cli.display.output import progress, show
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    range_options,
    read_config,
    refuse_to_overwrite,
)


@click.command()
@config_option()
@click.option("-o", "--output", required=True, metavar="FILE", help="The recording to write.")
@range_options
@json_option
def record(
    config_path: Path,
    output: str,
    since: int | datetime | None,
    until: int | datetime | None,
    as_json: bool,
) -> None:
    """Save what the source topics hold now to an Avro container file."""
    refuse_to_overwrite([str(config_path)], output)
    config = read_config(config_path)
    from streamgrad.consumers import recorder

    with progress("Recording") as advance:
        recorded = recorder.record(config, output, since, until, advance)
    report = {"recorded": recorded, "file": output}
    show(report, as_json, lambda _: f"Recorded {recorded:,} events to {output}.")
