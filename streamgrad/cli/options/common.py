"""Options that several commands share."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from streamgrad.errors import ConfigError

if TYPE_CHECKING:
    from streamgrad.config import Config, Files

Command = TypeVar("Command", bound=Callable[..., Any])
Callback = Callable[..., None]

PORT = click.IntRange(1, 65535)
DEFAULT_BOOTSTRAP = "127.0.0.1:9092"

data_argument = click.argument("data", nargs=-1, required=True)
model_argument = click.argument("model_path", metavar="MODEL")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
output_option = click.option(
    "-o", "--output", required=True, metavar="MODEL", help="The file to write."
)
filter_option = click.option(
    "--filter", "filter_", metavar="CONDITIONS", help="Learn only where, say, 'event = \"view\"'."
)
id_option = click.option(
    "--id", "id_", metavar="FIELD", help="Skip events that repeat this field's value."
)
keep_option = click.option(
    "--keep", "kept", multiple=True, metavar="FIELD", help="Pass it on, as an id. May be repeated."
)
names_option = click.option(
    "--feature-names/--no-feature-names",
    default=True,
    help="Store the values behind the 100 strongest weights, for `inspect`.",
)


def config_option(required: bool = True) -> Callable[[Command], Command]:
    return click.option(
        "-c",
        "--config",
        "config_path",
        type=Path,
        required=required,
        metavar="FILE",
        help="The TOML config.",
    )


def read_config(path: Path) -> Config:
    from streamgrad.config import load_config

    return load_config(path)


def file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Flags for the [files] table; the command gets those that were given as `file_flags`."""

    @click.option("--names", metavar="A,B,...", help="Column names, for a file with no header.")
    @click.option("--delimiter", metavar="CHAR", help="Where it cannot be told from the file.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="What 1,234 and 1.234 mean.")
    @click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="What 01/02/2024 means.")
    @functools.wraps(command)
    def with_flags(**values: Any) -> None:
        flags = {key: values.pop(key) for key in ("names", "delimiter", "decimal", "date_order")}
        flags["names"] = flags["names"] and tuple(
            name.strip() for name in flags["names"].split(",")
        )
        command(file_flags={key: value for key, value in flags.items() if value}, **values)

    return with_flags


def files_table(config: Config | None, file_flags: dict[str, Any]) -> Files:
    from msgspec.structs import replace

    from streamgrad.config import Files

    return replace(config.files if config else Files(), **file_flags)


def position(_: click.Context, __: click.Parameter, text: str | None) -> int | datetime | None:
    if text is None or re.fullmatch(r"[0-9]{1,18}", text):
        return None if text is None else int(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("give an offset, or a time such as 2025-01-31T12:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def range_options(command: Command) -> Command:
    """The command gets `since` and `until`: each an offset, a time or None."""
    option = functools.partial(click.option, metavar="OFFSET|TIME", callback=position)
    command = option("--until", help="Where to stop, not included.")(command)
    return option("--since", help="Where to start in each partition.")(command)


def metrics_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets `metrics`: the address to serve them on, or None."""

    @click.option("--metrics-port", type=PORT, help="Serve Prometheus metrics at /metrics.")
    @click.option("--metrics-host", default="127.0.0.1", help="The address to serve them on.")
    @functools.wraps(command)
    def with_address(metrics_port: int | None, metrics_host: str, **values: Any) -> None:
        command(metrics=(metrics_host, metrics_port) if metrics_port else None, **values)

    return with_address


def refuse_to_overwrite(inputs: Iterable[str], *outputs: str | None) -> None:
    """An input may be a glob or a folder."""
    named = [path for name in inputs for path in (name, *glob.glob(name, recursive=True))]
    paths = [*named, *(str(file) for name in named for file in Path(name).rglob("*"))]
    uses = {Path(path).resolve(): "an input" for path in paths if Path(path).is_file()}
    for output in filter(None, outputs):
        path = Path(output).resolve()
        if path in uses:
            raise click.UsageError(f"{output} is also {uses[path]}; write to another file.")
        if Path(output).is_file() or not Path(output).exists():  # a device can take several
            uses[path] = "another output"


def files_of(config_path: Path | None, file_flags: dict[str, Any]) -> Files:
    return files_table(read_config(config_path) if config_path else None, file_flags)


partitions_option = click.option(
    "--partitions", type=click.IntRange(1, 10_000), help="Of the topic, if it is new.  [default: 8]"
)
rate_option = click.option(
    "--rate", type=click.FloatRange(0, min_open=True), help="Events a second.  [default: flat out]"
)

TOKEN_VARIABLE = "STREAMGRAD_TOKEN"


def read_token() -> str | None:
    """From the environment, since other users can read a command line."""
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not (token and all("!" <= letter <= "~" for letter in token)):
        raise ConfigError(f"{TOKEN_VARIABLE} is empty or has spaces or non-ASCII; fix or unset it")
    return token


USER_DELAY_S = 0.15
