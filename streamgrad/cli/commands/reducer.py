"""The `reducer` command."""

from __future__ import annotations

from pathlib import Path

import click

from streamgrad.cli.options.common import (
    config_option,
    metrics_options,
    read_config,
)


@click.command()
@config_option()
@metrics_options
def reducer(config_path: Path, metrics: tuple[str, int] | None) -> None:
    """Merge the workers' partials into one model. Further reducers stand by."""
    from streamgrad.consumers.runtime.service import service_stop

    should_stop, config = service_stop(), read_config(config_path)
    from streamgrad.consumers.reducer import run_reducer

    run_reducer(config, should_stop, metrics)
