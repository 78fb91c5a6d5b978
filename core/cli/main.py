"""The `streamgrad` command. Commands import what they need as they run, so that help is quick."""

import logging
import os
import sys

import click

from streamgrad.cli import (
    choosing,
    demo,
    loop,
    models,
    pipeline,
    publishing,
    recording,
    setup,
    status,
)
from streamgrad.errors import StreamgradError, Unavailable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="streamgrad")
@click.option("-q", "--quiet", is_flag=True, help="Log only warnings and errors.")
def cli(quiet: bool) -> None:
    """Online machine learning on Kafka. To see it work: streamgrad demo"""
    logging.basicConfig(format="%(message)s", handlers=[_CurrentStderr()])
    logging.getLogger("streamgrad").setLevel(logging.WARNING if quiet else logging.INFO)


for module in (choosing, demo, loop, models, pipeline, publishing, recording, setup, status):
    for command in module.COMMANDS:
        cli.add_command(command)


class _CurrentStderr(logging.Handler):
    """Looks stderr up each time, since a progress bar replaces it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    # Idle BLAS threads spin at start-up, and nothing here gains from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cli(prog_name="streamgrad")
    except (StreamgradError, Unavailable) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
