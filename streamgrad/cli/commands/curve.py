"""The `curve` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number, progress, show, table
from streamgrad.cli.display.results import sizes_text
from streamgrad.cli.options.common import json_option, refuse_to_overwrite
from streamgrad.cli.options.pictures import Pictures, picture_options
from streamgrad.cli.options.solver import solver_options
from streamgrad.cli.options.splitting import read_holdout, splitting_options
from streamgrad.cli.options.training_input import TrainingInput, training_data

if TYPE_CHECKING:
    from streamgrad.training.selection.holdout import Splitting
    from streamgrad.training.solver import Solver


@click.command()
@training_data
@click.option("--points", type=click.IntRange(2, 100), default=8, help="Training sets to try.")
@solver_options
@splitting_options
@picture_options
@json_option
def curve(
    source: TrainingInput,
    points: int,
    solver: Solver,
    splitting: Splitting,
    pictures: Pictures,
    as_json: bool,
) -> None:
    """Say whether more data or more features would help."""
    from streamgrad.training.selection.curve import curve_report

    refuse_to_overwrite(source.inputs, *pictures)
    solver.check(source.config.model)
    with read_holdout(source, splitting) as holdout, progress("Fitting") as advance:
        report = curve_report(holdout, source.config, solver, points, advance)
    show(report, as_json, _curve_text)
    pictures.write("Learning curve", _curve_text(report), report.charts)


def _curve_text(report: dict[str, Any]) -> str:
    rows = [["examples", f"training {report['loss_name']}", "validation"]]
    rows += [list(map(number, point.values())) for point in report["points"]]
    rows.append(["a constant", "", number(report["baseline_loss"])])
    return f"{sizes_text(report)}\n\n{table(rows)}\n\n{report['advice']}"
