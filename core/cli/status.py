"""The `status` command."""

from contextlib import closing
from pathlib import Path

import click

from streamgrad.cli.options import config_option, json_option, read_config
from streamgrad.cli.output import show, status_text


@click.command()
@config_option()
@json_option
def status(config_path: Path, as_json: bool) -> None:
    """Show how far the model has got, and how its cost is going."""
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.monitoring.status import status_of

    with closing(PipelineReader(config)) as reader:
        model = reader.model()
        show(status_of(model, reader.lags(model)), as_json, status_text)


COMMANDS = (status,)
