"""What the commands that fit models share: their data, their solver and their pictures."""

from __future__ import annotations

import functools
import importlib.util
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamgrad.cli.display.output import table
from streamgrad.cli.options.common import (
    config_option,
    file_options,
    files_table,
    filter_option,
    id_option,
    range_options,
    read_config,
)
from streamgrad.errors import ConfigError

if TYPE_CHECKING:
    from streamgrad.config import Config, Files
    from streamgrad.files.file_stream import Data, OnProgress
    from streamgrad.kafka.topic_stream import Bounds
    from streamgrad.reports.charts import Chart

Command = Callable[..., None]
PLOT_FORMATS = (".png", ".svg", ".pdf")


def _inferred_config(
    data: tuple[str, ...], files: Files, label: str, filter_: str | None, id_: str | None
) -> Config:
    """The one that `init` would print."""
    from streamgrad.autoconfig.infer import infer_config
    from streamgrad.autoconfig.sampling import sample_events
    from streamgrad.config import Config

    found = infer_config(
        sample_events(data, files, label, filter_), label, filter_, id_, files.date_order
    )
    for note in found.feature_notes:
        click.echo(table([[note]]), err=True)
    return Config(files=files, label=found.label, features=found.features, model=found.model)


class Source(NamedTuple):
    """Files, or with `bounds` a range of the config's topic."""

    config: Config
    config_path: Path | None
    paths: tuple[str, ...]
    bounds: Bounds | None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.paths, str(self.config_path)) if self.config_path else self.paths

    def data(self, on_progress: OnProgress | None) -> Data:
        if self.bounds:
            from streamgrad.kafka.topic_stream import topic_data

            return topic_data(self.config, self.bounds, on_progress)
        from streamgrad.files.file_stream import Data

        return Data(self.paths, self.config.files, on_progress)


def training_data(command: Command) -> Command:
    """The command gets a `source`."""

    @click.argument("data", nargs=-1)
    @config_option(required=False)
    @click.option("--label", metavar="FIELD", help="In place of -c: infer it, as `init` would.")
    @filter_option
    @id_option
    @click.option("--from-topic", is_flag=True, help="In place of DATA: the config's topic.")
    @range_options
    @file_options
    @functools.wraps(command)
    def with_source(
        data: tuple[str, ...],
        config_path: Path | None,
        label: str | None,
        filter_: str | None,
        id_: str | None,
        from_topic: bool,
        since: int | datetime | None,
        until: int | datetime | None,
        file_flags: dict[str, Any],
        **values: Any,
    ) -> None:
        from msgspec.structs import replace

        if from_topic == bool(data) or (from_topic and not config_path):
            raise click.UsageError("Give either DATA, or -c FILE with --from-topic.")
        if (since, until) != (None, None) and not from_topic:
            raise click.UsageError("--since and --until need --from-topic.")
        bounds = (since, until) if from_topic else None
        if label and not config_path:
            config = _inferred_config(data, files_table(None, file_flags), label, filter_, id_)
        elif label or not config_path:
            raise click.UsageError("Give either -c FILE or --label FIELD.")
        elif filter_ or id_:
            raise click.UsageError("--filter and --id need --label; a config has them in [label].")
        else:
            config = read_config(config_path)
            config = replace(config, files=files_table(config, file_flags))
        command(source=Source(config, config_path, data, bounds), **values)

    return with_source


def solver_options(command: Command) -> Command:
    """The command gets a `solver`."""

    @click.option(
        "--solver",
        type=click.Choice(["sgd", "gd", "lbfgs", "exact"]),
        default="sgd",
        help="Online, as the pipeline learns; or a batch fit.",
    )
    @click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        help="Merge as many workers would [default: 1]; of a batch fit, shards [default: cores].",
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Sum on this Dask cluster.")
    @click.option("--intercept/--no-intercept", default=True, help="Of a batch fit.")
    @click.option(
        "--tolerance",
        type=click.FloatRange(1e-30, 0.1),
        default=1e-10,
        help="gd and lbfgs stop when a step would gain less than this share of the cost.",
    )
    @click.option(
        "--iterations", type=click.IntRange(1), default=1000, help="The most for gd and lbfgs."
    )
    @functools.wraps(command)
    def with_solver(solver: str, **values: Any) -> None:
        from streamgrad.training.solver import Solver

        chosen = Solver(solver, *(values.pop(name) for name in Solver._fields[1:]))
        if solver == "sgd" and (chosen.scheduler or not chosen.intercept):
            raise click.UsageError(
                "--scheduler and --no-intercept need --solver gd, lbfgs or exact."
            )
        command(solver=chosen, **values)

    return with_solver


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


def picture_options(command: Command) -> Command:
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
