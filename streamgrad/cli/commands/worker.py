"""The `worker` command."""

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
@click.option("--supervised", is_flag=True, hidden=True)
@click.option("--backlog-only", is_flag=True, hidden=True)
def worker(
    config_path: Path, metrics: tuple[str, int] | None, supervised: bool, backlog_only: bool
) -> None:
    """Learn from a share of the topic's partitions. Start as many as you like."""
    from streamgrad.consumers.runtime.service import service_stop

    should_stop, config = service_stop(supervised), read_config(config_path)
    from streamgrad.consumers.runtime.children import await_release
    from streamgrad.consumers.worker import run_worker

    if supervised:
        await_release()
    run_worker(config, should_stop, metrics, supervised, expects_more=not backlog_only)
