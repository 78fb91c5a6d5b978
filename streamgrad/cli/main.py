"""The `streamgrad` command."""

import gc
import importlib
import logging
import os
import pkgutil
import sys
from typing import NoReturn

import click

from streamgrad.cli import commands
from streamgrad.cli.display.logs import FORMAT_VARIABLE, start_logging
from streamgrad.errors import StreamgradError, Unavailable


class _Commands(click.Group):
    """Each is the function of its name, in the module of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        wanted = [cmd_name] if cmd_name in self.list_commands(ctx) else self.list_commands(ctx)
        for name in wanted:  # all of them after a typo, so that click can suggest one
            self.add_command(getattr(importlib.import_module(f"{commands.__name__}.{name}"), name))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="streamgrad")
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
@click.option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    envvar=FORMAT_VARIABLE,
    show_envvar=True,
    help="Of the logs on stderr.",
)
def cli(quiet: bool, log_format: str) -> None:
    """Online machine learning on Kafka. To see it work: streamgrad demo"""
    start_logging(log_format, quiet)


def main() -> None:
    # Idle BLAS threads spin at start-up, and nothing here gains from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Start-up makes many objects, and Kafka one a message; almost none of them is in a cycle.
    gc.set_threshold(100_000)
    try:
        cli(prog_name="streamgrad")
    except (StreamgradError, Unavailable) as error:
        _fail(str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}")
    finally:
        gc.freeze()  # or the interpreter would search all of numba for cycles as it exits


def _fail(message: str) -> NoReturn:
    is_json = os.environ.get(FORMAT_VARIABLE) == "json"
    logging.getLogger("streamgrad").error("%s", message if is_json else f"Error: {message}")
    sys.exit(1)
