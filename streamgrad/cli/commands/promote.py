"""The `promote` command."""

from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.output import show, table
from streamgrad.cli.options.common import config_option, json_option, read_config


@click.command()
@config_option()
@click.argument("other", type=Path)
@json_option
def promote(config_path: Path, other: Path, as_json: bool) -> None:
    """Give the live pipeline the features and the model of the one that the config OTHER describes.

    Its workers, servers and join carry on.
    """
    live, challenger = read_config(config_path), read_config(other)
    from streamgrad.consumers import promotion

    show(promotion.promote(live, challenger), as_json, _text)


def _text(done: dict[str, Any]) -> str:
    live, other = done["live"], done["promoted"]
    lines = [f'From version {done["version"]}, "{live}" has the model of "{other}".']
    lines += [f"  {change}" for change in done["changes"]]
    lines += [
        f"It has {done['lag']:,} events to catch up on. To undo this: rollback --to previous",
        f'You can stop "{other}". The live config still works; when you next edit it, copy in',
        "the challenger's [features], [derived], [windows] and [model].",
    ]
    return table([[line] for line in lines])
