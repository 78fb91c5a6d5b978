"""Commands that help to choose a model."""

import click

COMMANDS: tuple[click.Command, ...] = ()
