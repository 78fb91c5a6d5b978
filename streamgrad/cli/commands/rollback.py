"""The `rollback` command."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.output import number, show, table
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    read_config,
)


@click.command()
@config_option()
@click.option(
    "--to",
    "target",
    metavar="VERSION",
    help='A listed version; "good" for the last one with no sign of trouble; "previous" to undo '
    'a promotion; or "latest" to keep the weights and have the guard accept them.',
)
@json_option
def rollback(config_path: Path, target: str | None, as_json: bool) -> None:
    """List the kept versions, or restore one.

    Events learned since are not learned again, unless this undoes a promotion.
    """
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.consumers.rollback import list_versions, roll_back

    with closing(PipelineReader(config)) as reader:
        head = reader.require_model().head
    if target is None:
        show(list_versions(head), as_json, _versions_text)
        return
    head = roll_back(config, reader.cluster, head, target)
    show(
        {"restored": head.restored_version, "version": head.version},
        as_json,
        lambda done: f"Restored version {done['restored']}; the model is at {done['version']}.",
    )


def _versions_text(listed: dict[str, Any]) -> str:
    rows = [("version", "time (UTC)", "learned", "")]
    rows += [
        (str(kept["version"]), kept["time"] or "-", number(kept["learned"]), kept["note"])
        for kept in listed["versions"]
    ]
    return f"{table(rows)}\nRestore one with --to VERSION."
