"""`--plot` and `--report`."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamgrad.cli.options.common import (
    Callback,
)
from streamgrad.errors import ConfigError

if TYPE_CHECKING:
    from streamgrad.reports.charts import Chart

PLOT_FORMATS = (".png", ".svg", ".pdf")


class Pictures(NamedTuple):
    plot: str | None
    report: str | None

    def write(self, title: str, summary: str, charts: Callable[[], Sequence[Chart]]) -> None:
        if self.plot or self.report:
            from streamgrad.reports.drawing import write_plot, write_report

            if self.plot:
                write_plot(self.plot, charts())
            if self.report:
                write_report(self.report, title, summary, charts())


def picture_options(command: Callback) -> Callback:
    """The command gets `pictures`. They are checked now, rather than after a long fit."""

    @click.option("--plot", metavar="FILE", help="Draw the result: .png, .svg or .pdf.")
    @click.option("--report", metavar="FILE", help="Write it as one self-contained HTML page.")
    @functools.wraps(command)
    def with_pictures(plot: str | None, report: str | None, **values: Any) -> None:
        if plot and Path(plot).suffix.lower() not in PLOT_FORMATS:
            raise click.UsageError(
                f"--plot writes {', '.join(PLOT_FORMATS)}; --report writes HTML."
            )
        if (plot or report) and not importlib.util.find_spec("matplotlib"):
            raise ConfigError(
                "--plot and --report need matplotlib: pip install 'streamgrad[plots]'"
            )
        for path in filter(None, (plot, report)):
            if not Path(path).parent.is_dir():
                raise click.UsageError(f"Cannot write {path}: there is no such folder.")
        command(pictures=Pictures(plot, report), **values)

    return with_pictures
