"""`status --watch`: the cost curve, throughput, lag and verdict, kept up to date."""

import logging
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamgrad.cli.display.output import number, show, table
from streamgrad.cli.display.plots import cost_curves, draw_curves
from streamgrad.cli.display.status import held_text
from streamgrad.consumers.reader import PipelineReader
from streamgrad.errors import Unavailable
from streamgrad.model.state import ModelState
from streamgrad.reports.status import status_of

log = logging.getLogger(__name__)

_LOOKS_A_RATE = 6
_MAX_PARTITIONS = 8
_MIN_PLOT_HEIGHT = 8
_VERDICT_STYLES = {"improving": "green", "converged": "green", "diverging": "bold red"}

Look = tuple[ModelState | None, dict[str, Any]]


def watch_status(reader: PipelineReader, interval_s: float, as_json: bool) -> None:
    """Redraw a terminal; anywhere else, print a line each time."""
    console, looks = Console(), _looks(reader, interval_s)
    if as_json or not console.is_terminal:
        for look in looks:
            if isinstance(look, Unavailable):
                log.warning("%s; trying again", look)
            else:
                show(look[1], as_json, _line)
        return
    with Live(console=console, auto_refresh=False, screen=True) as live:
        for look in looks:
            if isinstance(look, Unavailable):
                live.update(Text(f"{look}; trying again", "red"), refresh=True)
            else:
                live.update(status_screen(reader.config.name, *look, console), refresh=True)


def _looks(reader: PipelineReader, interval_s: float) -> Iterator[Look | Unavailable]:
    counts: deque[tuple[float, int]] = deque(maxlen=_LOOKS_A_RATE)
    while True:
        try:
            model = reader.model()
            status = status_of(model, reader.lags(model))
        except Unavailable as fault:
            yield fault
        else:
            counts.append((time.monotonic(), status["learned"]))
            elapsed_s, learned = counts[-1][0] - counts[0][0], counts[-1][1] - counts[0][1]
            yield model, status | {"events_per_s": learned / elapsed_s if elapsed_s else None}
        time.sleep(interval_s)


def _counts(status: dict[str, Any]) -> str:
    rate = status["events_per_s"]
    parts = [f"{number(status['learned'])} learned", f"{number(rate and round(rate))} a second"]
    parts += [f"{number(status[name])} {name}" for name in ("rejected", "lost") if status[name]]
    return ", ".join(
        [*parts, f"lag {number(status['lag'])}", f"served loss {number(status['served_loss'])}"]
    )


def _line(status: dict[str, Any]) -> str:
    return f"{_counts(status)}. {status['advice']} {held_text(status)}".rstrip()


def status_screen(
    name: str, model: ModelState | None, status: dict[str, Any], console: Console
) -> Group:
    title = name
    if model:
        age_s = max(time.time() - model.head.time_ms / 1000, 0)
        title += f", version {status['version']:,}, made {age_s:,.0f} s ago"
    top = [Text(title, "bold"), Text(_counts(status))]
    top.append(Text(status["advice"], _VERDICT_STYLES.get(status.get("convergence", ""), "yellow")))
    if held := held_text(status):
        top.append(Text(held, "bold red"))
    bottom = Text(_lag_table(status["lag_by_partition"], console.width), no_wrap=True)
    taken = len(console.render_lines(Group(*top, bottom), pad=False))
    height = console.height - taken - 2
    if model is None or status["loss"] is None or height < _MIN_PLOT_HEIGHT:
        return Group(*top, bottom)
    plot = draw_curves(cost_curves(model), "thousand events", console.width, height)
    return Group(*top, Text(), Text.from_ansi(plot, no_wrap=True), bottom)


def _lag_table(lags: dict[str, int], width: int) -> str:
    """The partitions that are furthest behind, as many as fit side by side."""
    worst = sorted(lags, key=lags.__getitem__, reverse=True)[:_MAX_PARTITIONS]
    has_one_topic = len({name.partition("[")[0] for name in lags}) == 1
    while True:
        shown = [name for name in lags if name in worst]
        names = [name.partition("[")[2][:-1] if has_one_topic else name for name in shown]
        more = [f"+{len(lags) - len(shown)} more"] if len(shown) < len(lags) else [""]
        text = table([["partition", *names, *more], ["lag", *(number(lags[n]) for n in shown), ""]])
        if len(worst) <= 1 or max(map(len, text.splitlines())) <= width:
            return text
        worst.pop()
