"""Commands that close the loop: `serve` and `join`."""

import os
from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.output import number, show, table
from streamgrad.cli.options.common import config_option, json_option, metrics_options, read_config
from streamgrad.errors import ConfigError

TOKEN_VARIABLE = "STREAMGRAD_TOKEN"


def read_token() -> str | None:
    """From the environment, since other users can read a command line."""
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
        raise ConfigError(f"{TOKEN_VARIABLE} is empty or has spaces or non-ASCII; fix or unset it")
    return token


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
    help="How often /rank and /price choose at random.  [default: serve.explore]",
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


def _counts_text(counts: dict[str, Any]) -> str:
    return table([(name, number(count)) for name, count in counts.items()])


@click.command()
@config_option()
@click.option(
    "--until-end", is_flag=True, help="Stop once the decisions that are there now are joined."
)
@metrics_options
@json_option
@click.option("--supervised", is_flag=True, hidden=True)
def join(
    config_path: Path,
    until_end: bool,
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
    counts = run_joiner(config, connect(config, supervised), should_stop, metrics, until_end)
    if not supervised:
        report = {name: counts[name] for name in ("joined", "examples", "positive")}
        show(report | dict(+counts), as_json, _counts_text)


COMMANDS = (serve, join)
