"""The `tune` command."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number, progress, show, table
from streamgrad.cli.display.results import evaluation_text, sizes_text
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
@click.option(
    "--grid",
    "axes",
    multiple=True,
    metavar="KEY=VALUES",
    help="A [model] key and its values: l2=0,0.1 or l2=log:1e-6:1:7 or rate=linear:0.1:0.5:5. "
    "May be repeated.  [default: rate for sgd, else l2]",
)
@click.option(
    "--search",
    "searched",
    multiple=True,
    type=click.Choice(["family", "fields", "crosses", "all"]),
    help="Try changes to this one at a time, judged on later rows. May be repeated.",
)
@click.option("--name", help="Of the winner's pipeline.  [default: with --search, NAME-challenger]")
@click.option("-o", "--output", metavar="CONFIG", help="Write the winner's config.")
@click.option("--model", "model_path", metavar="MODEL", help="Write the model that was tested.")
@solver_options
@splitting_options
@picture_options
@json_option
def tune(
    source: TrainingInput,
    axes: tuple[str, ...],
    searched: tuple[str, ...],
    name: str | None,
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
    from streamgrad.training.selection import tune as choosing
    from streamgrad.training.selection.charts import tuning_charts
    from streamgrad.training.selection.grid import candidates, config_toml, parse_grid
    from streamgrad.training.selection.search import (
        Search,
        as_challenger,
        renamed,
        unused_fields,
        with_fields,
    )

    refuse_to_overwrite(source.inputs, model_path, *pictures)
    refuse_to_overwrite(source.paths, output, model_path, *pictures)  # -o may renew the config
    grid = parse_grid(axes, solver.name) if axes or not searched else {}
    if searched:
        refuse_to_overwrite(source.inputs, output)  # the live pipeline still needs its own
        source = source._replace(config=as_challenger(source.config))
    if name:
        source = source._replace(config=renamed(source.config, name))
    offered = source.inferred(solver.name) if {"fields", "all"} & set(searched) else None
    widest = (
        with_fields(source.config, offered.features, unused_fields(source.config, offered))
        if offered
        else source.config
    )
    for _, config in candidates(source.config, grid):
        solver.check(config.model)
    with ExitStack() as stack:
        config_file = output and stack.enter_context(replacing(output, source.config_path))
        model_file = model_path and stack.enter_context(replacing(model_path))
        holdout = stack.enter_context(read_holdout(source._replace(config=widest), splitting))
        with progress("Tuning") as advance:
            if searched:
                search = Search(holdout, source.config, solver, advance)
                search.run(searched, offered)
                report, winner, fit = choosing.tune(holdout, search.config, grid, solver, advance)
                report["search"] = search.report()
            else:
                report, winner, fit = choosing.tune(holdout, source.config, grid, solver, advance)
        if output and config_file:
            config_file.write(f"# Tuned for --solver {solver.name}.\n".encode())
            config_file.write(config_toml(winner, Path(output).parent, list(grid)))
        if model_file:
            write_state(holdout.model(fit), model_file)
    show(report, as_json, _tuning_text)
    pictures.write("Grid search", _tuning_text(report), lambda: tuning_charts(report))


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
    parts, search = [sizes_text(report)], report.get("search")
    parts += [_search_text(search, report["loss_name"])] if search else []
    parts += ["\n".join([table(rows), *notes])] if report["best"] else []
    if report["test"]:
        changes = describe(report["best"]) or "the kept changes"
        parts.append(f"Test set, with {changes}:\n{evaluation_text(report['test'])}")
    if search and search["test_before"]:
        parts.append(f"Test set, as the config was:\n{evaluation_text(search['test_before'])}")
    return "\n\n".join(parts)


def _search_text(search: dict[str, Any], loss_name: str) -> str:
    rows = [("change", f"validation {loss_name}", ""), ("none", number(search["loss_before"]), "")]
    rows += [
        (trial["change"], number(trial["validation_loss"]), "kept" * trial["is_kept"])
        for trial in search["trials"]
    ]
    failures = [[f"{t['change']}: {t['failure']}"] for t in search["trials"] if t["failure"]]
    return "\n".join(filter(None, [table(rows), table(failures)]))
