"""The `score` command."""

from pathlib import Path

import click

from streamgrad.cli.display.output import counts_text, show
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    keep_option,
    metrics_options,
    read_config,
)


@click.command()
@config_option()
@click.option("--from", "source", required=True, metavar="TOPIC", help="Events as in [source].")
@click.option("--to", "output", required=True, metavar="TOPIC", help="For their predictions.")
@keep_option
@click.option("--until-end", is_flag=True, help="Stop once what the topic holds now is scored.")
@metrics_options
@json_option
def score(
    config_path: Path,
    source: str,
    output: str,
    kept: tuple[str, ...],
    until_end: bool,
    metrics: tuple[str, int] | None,
    as_json: bool,
) -> None:
    """Write the live model's prediction for each event of a topic. Start as many as you like."""
    from streamgrad.consumers.runtime.service import service_stop

    should_stop, config = service_stop(), read_config(config_path)
    from streamgrad.consumers.scoring.service import run_scorer

    counts = run_scorer(config, (source, output), kept, should_stop, metrics, until_end)
    show(dict(counts), as_json, counts_text)
