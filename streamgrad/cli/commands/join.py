"""The `join` command."""

from pathlib import Path

import click

from streamgrad.cli.display.output import counts_text, show
from streamgrad.cli.options.common import config_option, json_option, metrics_options, read_config


@click.command()
@config_option()
@click.option(
    "--until-end", is_flag=True, help="Stop once the decisions that are there now are joined."
)
@click.option(
    "--take-over", is_flag=True, help="Fill the source topic in place of another pipeline."
)
@metrics_options
@json_option
@click.option("--supervised", is_flag=True, hidden=True)
def join(
    config_path: Path,
    until_end: bool,
    take_over: bool,
    metrics: tuple[str, int] | None,
    as_json: bool,
    supervised: bool,
) -> None:
    """Label decisions by their outcomes, into the source topic. Start as many as you like."""
    from streamgrad.consumers.runtime.service import connect, service_stop

    should_stop, config = service_stop(supervised), read_config(config_path)
    from streamgrad.consumers.join.examples import require_join
    from streamgrad.consumers.join.service import run_joiner

    require_join(config)
    counts = run_joiner(
        config, connect(config, supervised), should_stop, metrics, until_end, take_over
    )
    if not supervised:
        report = {name: counts[name] for name in ("joined", "examples", "positive")}
        show(report | dict(+counts), as_json, counts_text)
