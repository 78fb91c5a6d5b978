"""How `compare` shows its findings."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from streamgrad.cli.display.output import number, show, table

Report = dict[str, Any]


def comparison_text(report: Report) -> str:
    if not report["events"]:
        return (
            "Too early: there has been no event that is new to every model. "
            "Leave `compare` running while events come."
        )

    def share(gap: float | None) -> str:
        return f"{gap / report['loss']:+.2%}" if gap is not None and report["loss"] else "-"

    rows = [(f"{report['events']:,} events", report["loss_name"], "difference", "interval", "")]
    rows.append((report["live"], number(report["loss"]), "", "", ""))
    for name, found in report["challengers"].items():
        ends = "-" if found["low"] is None else f"{share(found['low'])} to {share(found['high'])}"
        rows.append(
            (name, number(found["loss"]), share(found["difference"]), ends, found["verdict"])
        )
    notes = [
        [f"{name} could not score {count:,} event(s) that another did; they are left out."]
        for name, count in report["unscored"].items()
        if count
    ]
    return "\n".join(filter(None, [table(rows), table(notes)]))


@contextmanager
def watching(is_asked: bool, as_json: bool) -> Iterator[Callable[[Report], None]]:
    """A terminal is redrawn; anywhere else, each look is printed only if that `is_asked`."""
    if as_json or not sys.stdout.isatty():
        yield lambda report: show(report, as_json, comparison_text) if is_asked else None
        return
    from rich.live import Live
    from rich.text import Text

    with Live(auto_refresh=False, transient=True) as live:
        yield lambda report: live.update(Text(comparison_text(report)), refresh=True)
