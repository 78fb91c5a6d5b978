"""The `produce` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.output import progress, show
from streamgrad.cli.display.results import published_text
from streamgrad.cli.options.common import (
    config_option,
    data_argument,
    file_options,
    files_table,
    json_option,
    partitions_option,
    rate_option,
    read_config,
)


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
    from streamgrad.files.file_stream import FileStream
    from streamgrad.producers.files import publish_files

    with progress("Publishing") as advance:
        files = FileStream(data, files_table(config, file_flags), advance)
        published = publish_files(config, files, partitions, key, rate)
    show(
        {"published": published, "topic": config.require_source().topics[0]},
        as_json,
        published_text,
    )
