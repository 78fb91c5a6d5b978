"""How commands show results and progress."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from streamgrad.jit import Array


def show(report: dict[str, Any], as_json: bool, as_text: Callable[[dict[str, Any]], str]) -> None:
    click.echo(json.dumps(report) if as_json else as_text(report))


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if isinstance(value, int) or 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Names on the left, figures on the right. Users' text cannot drive the terminal."""
    rows = [[cell if cell.isprintable() else ascii(cell)[1:-1] for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def counts_text(counts: dict[str, Any]) -> str:
    return table([(name, number(count)) for name, count in counts.items()])


def prediction_lines(numbers: Array, classes: Sequence[str] | None) -> bytes:
    """One number a line, with all its digits; or for classes, one JSON object."""
    import msgspec

    if classes is not None:
        rows = (dict(zip(classes, row, strict=True)) for row in numbers.tolist())
        known = [row if all(chance == chance for chance in row.values()) else None for row in rows]
        return msgspec.json.Encoder().encode_lines(known)
    listed = msgspec.json.encode(numbers.tolist())[1:-1].replace(b"null", b"nan")
    return listed.replace(b",", b"\n") + b"\n" if listed else b""


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, float | None], None] | None]:
    """A bar on a terminal; call what this gives with more events and the share that is done."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = (*Progress.get_default_columns(), TextColumn("{task.fields[events]:,} events"))
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(doing, total=None, events=0)

        def advance(events: int, share: float | None) -> None:
            done = bar.tasks[0].fields["events"] + events
            bar.update(task, total=None if share is None else 1, completed=share, events=done)

        yield advance
