"""The `status` command."""

from contextlib import closing, suppress
from pathlib import Path

import click

from streamgrad.cli.display.output import show
from streamgrad.cli.display.status import status_text
from streamgrad.cli.options.common import config_option, json_option, read_config


@click.command()
@config_option()
@json_option
@click.option(
    "--watch", is_flag=True, help="Keep it up to date, with the cost curve, until Ctrl-C."
)
@click.option(
    "--interval", type=click.FloatRange(0.1, 3600), default=1.0, help="Seconds between updates."
)
def status(config_path: Path, as_json: bool, watch: bool, interval: float) -> None:
    """Show how far the model has got, and how its cost is going."""
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.reports.status import status_of

    with closing(PipelineReader(config)) as reader:
        if watch:
            from streamgrad.cli.display.watch import watch_status

            with suppress(KeyboardInterrupt):
                watch_status(reader, interval, as_json)
        else:
            model = reader.model()
            show(status_of(model, reader.lags(model)), as_json, status_text)
