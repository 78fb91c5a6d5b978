"""Commands that help to choose a model: `tune` and `curve`."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.commands.train import evaluation_text
from streamgrad.cli.display.output import number, progress, show, table
from streamgrad.cli.options.common import json_option, refuse_to_overwrite
from streamgrad.cli.options.training_input import (
    Command,
    Pictures,
    Source,
    picture_options,
    solver_options,
    training_data,
)

if TYPE_CHECKING:
    from streamgrad.training.selection.holdout import Holdout, Splitting
    from streamgrad.training.solver import Solver


def splitting_options(command: Command) -> Command:
    """The command gets a `splitting`."""

    @click.option(
        "--split",
        type=click.Choice(["random", "time"]),
        help="By time, the latest rows test and those before them validate.  [default: random]",
    )
    @click.option("--time-field", metavar="FIELD", help="Split by this, not by the rows' order.")
    @click.option("--validation", type=float, default=0.2, help="Its share of the rows.")
    @click.option("--test", type=float, default=0.2, help="Its share of the rows.")
    @click.option("--seed", type=click.IntRange(0), default=0, help="Of the random split.")
    @functools.wraps(command)
    def with_splitting(
        split: str | None,
        time_field: str | None,
        validation: float,
        test: float,
        seed: int,
        **values: Any,
    ) -> None:
        from streamgrad.training.selection.holdout import Splitting

        if not (validation > 0 and test >= 0 and validation + test < 1):
            raise click.UsageError("--validation and --test are shares that must leave some rows.")
        if time_field and split == "random":
            raise click.UsageError("--time-field needs --split time.")
        if split == "time" and values["source"].bounds and not time_field:
            raise click.UsageError("A topic's partitions have no common order: give --time-field.")
        command(splitting=Splitting(validation, test, split == "time", time_field, seed), **values)

    return with_splitting


@contextmanager
def _holdout(source: Source, splitting: Splitting) -> Iterator[Holdout]:
    from streamgrad.training.selection.holdout import open_holdout

    with ExitStack() as stack:
        with progress("Reading") as advance:
            data = source.data(advance)
            holdout = stack.enter_context(open_holdout(source.config, data, splitting))
        yield holdout


@click.command()
@training_data
@click.option(
    "--grid",
    "axes",
    multiple=True,
    metavar="KEY=VALUES",
    help="A [model] key and its values: l2=0,0.1 or l2=log:1e-6:1:7 or rate=linear:0.1:0.5:5. "
    "May be repeated.  [default: rate for sgd, else l2]",
)
@click.option("-o", "--output", metavar="CONFIG", help="Write the winner's config.")
@click.option("--model", "model_path", metavar="MODEL", help="Write the model that was tested.")
@solver_options
@splitting_options
@picture_options
@json_option
def tune(
    source: Source,
    axes: tuple[str, ...],
    output: str | None,
    model_path: str | None,
    solver: Solver,
    splitting: Splitting,
    pictures: Pictures,
    as_json: bool,
) -> None:
    """Find the settings with the lowest validation loss, and test the winner."""
    from streamgrad.files.output import replacing
    from streamgrad.model.file import write_state
    from streamgrad.reports.charts import tuning_charts
    from streamgrad.training.selection import tune as choosing
    from streamgrad.training.selection.grid import candidates, config_toml, parse_grid

    refuse_to_overwrite(source.inputs, model_path, *pictures)
    refuse_to_overwrite(source.paths, output, model_path, *pictures)  # -o may renew the config
    grid = parse_grid(axes, solver.name)
    for _, config in candidates(source.config, grid):
        solver.check(config.model)
    with ExitStack() as stack:
        config_file = output and stack.enter_context(replacing(output, source.config_path))
        model_file = model_path and stack.enter_context(replacing(model_path))
        holdout = stack.enter_context(_holdout(source, splitting))
        with progress("Tuning") as advance:
            report, winner, fit = choosing.tune(holdout, source.config, grid, solver, advance)
        if output and config_file:
            config_file.write(f"# Tuned for --solver {solver.name}.\n".encode())
            config_file.write(config_toml(winner, Path(output).parent, list(grid)))
        if model_file:
            write_state(fit.model(), model_file)
    show(report, as_json, _tuning_text)
    pictures.write("Grid search", _tuning_text(report), lambda: tuning_charts(report))


def _sizes_text(report: dict[str, Any]) -> str:
    sizes = ", ".join(f"{count:,} {part}" for part, count in report["rows"].items())
    rejects = ", ".join(f"{count:,} {reason}" for reason, count in report["rejects"].items())
    return f"Rows: {sizes}." + (f" Rejected from the last fit: {rejects}." if rejects else "")


def _tuning_text(report: dict[str, Any]) -> str:
    from streamgrad.training.selection.grid import describe, spelled

    rows, notes = [[*report["best"], f"validation {report['loss_name']}", ""]], []
    for found in report["candidates"]:
        loss, is_best = found["validation_loss"], found["settings"] == report["best"]
        shown = "failed" if loss is None else f"{loss:,.6g}" if loss < 1e5 else number(loss)
        rows.append([*map(spelled, found["settings"].values()), shown, "best" * is_best])
        if not found["converged"]:
            cause = found["failure"] or "not converged; raise --iterations"
            notes.append(table([[f"{describe(found['settings'])}: {cause}"]]))
    notes += [
        f"The best {key} is at an end of the grid; look beyond it." for key in report["at_edge"]
    ]
    parts = [_sizes_text(report), "\n".join([table(rows), *notes])]
    if report["test"]:
        parts.append(
            f"Test set, with {describe(report['best'])}:\n{evaluation_text(report['test'])}"
        )
    return "\n\n".join(parts)


@click.command()
@training_data
@click.option("--points", type=click.IntRange(2, 100), default=8, help="Training sets to try.")
@solver_options
@splitting_options
@picture_options
@json_option
def curve(
    source: Source,
    points: int,
    solver: Solver,
    splitting: Splitting,
    pictures: Pictures,
    as_json: bool,
) -> None:
    """Say whether more data or more features would help."""
    from streamgrad.reports.charts import curve_charts
    from streamgrad.training.selection.tune import learning_curve

    refuse_to_overwrite(source.inputs, *pictures)
    solver.check(source.config.model)
    with _holdout(source, splitting) as holdout, progress("Fitting") as advance:
        report = learning_curve(holdout, source.config, solver, points, advance)
    show(report, as_json, _curve_text)
    pictures.write("Learning curve", _curve_text(report), lambda: curve_charts(report))


def _curve_text(report: dict[str, Any]) -> str:
    rows = [["examples", f"training {report['loss_name']}", "validation"]]
    rows += [list(map(number, point.values())) for point in report["points"]]
    rows.append(["a constant", "", number(report["baseline_loss"])])
    return f"{_sizes_text(report)}\n\n{table(rows)}\n\n{report['advice']}"


COMMANDS = (tune, curve)
