"""The `status` command."""

from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

import click

from streamgrad.cli.display.causes import why_text
from streamgrad.cli.display.output import show
from streamgrad.cli.display.status import status_text
from streamgrad.cli.options.common import config_option, json_option, position, read_config


@click.command()
@config_option()
@json_option
@click.option(
    "--watch", is_flag=True, help="Keep it up to date, with the cost curve, until Ctrl-C."
)
@click.option(
    "--interval", type=click.FloatRange(0.1, 3600), default=1.0, help="Seconds between updates."
)
@click.option("--why", is_flag=True, help="Name the fields and segments behind a rise in the loss.")
@click.option(
    "--since", metavar="TIME", callback=position, help="For --why: when the change began, if known."
)
def status(
    config_path: Path,
    as_json: bool,
    watch: bool,
    interval: float,
    why: bool,
    since: int | datetime | None,
) -> None:
    """Show how far the model has got, and how its cost is going."""
    if why and watch:
        raise click.UsageError("Give either --why or --watch.")
    if since is not None and not (why and isinstance(since, datetime)):
        raise click.UsageError("--since takes a time, and needs --why.")
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.reports.status import status_of

    with closing(PipelineReader(config)) as reader:
        if watch:
            from streamgrad.cli.display.watch import watch_status

            with suppress(KeyboardInterrupt):
                watch_status(reader, interval, as_json)
        elif why:
            from streamgrad.consumers.diagnosis import explain_loss

            since_ms = int(since.timestamp() * 1000) if isinstance(since, datetime) else None
            report = status_of(latest := reader.require_model(), reader.lags(latest))
            report["why"] = explain_loss(reader, latest, since_ms)
            show(report, as_json, lambda _: f"{status_text(report)}\n\n{why_text(report['why'])}")
        else:
            model = reader.model()
            show(status_of(model, reader.lags(model)), as_json, status_text)
