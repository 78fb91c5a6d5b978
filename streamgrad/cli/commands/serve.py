"""The `serve` command."""

from pathlib import Path

import click

from streamgrad.cli.options.common import (
    config_option,
    read_config,
    read_token,
)


@click.command()
@config_option(required=False)
@click.option(
    "--model", "model_path", type=Path, metavar="MODEL", help="In place of -c: follow this file."
)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="0 for any free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option(
    "--explore",
    type=click.FloatRange(0, 1),
    help="What exploring may cost /rank and /price.  [default: serve.explore]",
)
def serve(
    config_path: Path | None, model_path: Path | None, port: int, host: str, explore: float | None
) -> None:
    """Answer /predict, /rank and /price over HTTP, from the newest model.

    If STREAMGRAD_TOKEN is set, callers must send it as a bearer token.
    """
    if bool(config_path) == bool(model_path):
        raise click.UsageError("Give one of -c FILE and --model MODEL.")
    from msgspec.structs import replace

    from streamgrad.config import Serve
    from streamgrad.consumers.runtime.service import StopSignal

    token, source = (
        read_token(),
        read_config(config_path) if config_path else Path(model_path or ""),
    )
    settings = Serve() if isinstance(source, Path) else source.serve
    settings = settings if explore is None else replace(settings, explore=explore)
    signalled = StopSignal()
    from streamgrad.consumers.server.service import run_server

    run_server(source, settings, (host, port), token, signalled)
