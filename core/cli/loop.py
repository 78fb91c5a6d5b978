"""Commands that close the loop."""

import click

COMMANDS: tuple[click.Command, ...] = ()
