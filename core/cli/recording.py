"""Commands that save events and publish them again."""

import click

COMMANDS: tuple[click.Command, ...] = ()
