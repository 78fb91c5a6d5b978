"""Commands on files and stored models: `train`, `predict`, `evaluate` and `inspect`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number, number_lines, progress, show, status_text, table
from streamgrad.cli.options.common import (
    config_option,
    data_argument,
    file_options,
    files_table,
    json_option,
    model_argument,
    names_option,
    output_option,
    read_config,
    refuse_to_overwrite,
)
from streamgrad.cli.options.training_input import (
    Pictures,
    Source,
    picture_options,
    solver_options,
    training_data,
)
from streamgrad.errors import DataError

if TYPE_CHECKING:
    from streamgrad.config import Files
    from streamgrad.model.state import ModelState
    from streamgrad.training.online.passes import Passes
    from streamgrad.training.solver import Solver


def _files(config_path: Path | None, file_flags: dict[str, Any]) -> Files:
    return files_table(read_config(config_path) if config_path else None, file_flags)


@click.command()
@training_data
@output_option
@solver_options
@click.option("--passes", type=click.IntRange(1), default=1, help="Over the data, for sgd.")
@click.option("--shuffle", is_flag=True, help="Learn the rows in a random order, for sgd.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the shuffle.")
@click.option("--predictions", metavar="FILE", help="Write each row's before-update prediction.")
@names_option
@picture_options
@json_option
def train(
    source: Source,
    output: str,
    solver: Solver,
    passes: int,
    shuffle: bool,
    seed: int,
    predictions: str | None,
    feature_names: bool,
    pictures: Pictures,
    as_json: bool,
) -> None:
    """Learn a model from DATA, with no broker."""
    from streamgrad.files.output import replacing
    from streamgrad.model.file import write_state
    from streamgrad.reports.charts import training_charts
    from streamgrad.training.online.passes import Passes

    if solver.name != "sgd" and (predictions or shuffle or passes > 1):
        raise click.UsageError("--predictions, --passes and --shuffle are for --solver sgd.")
    if predictions and (shuffle or passes > 1):
        raise click.UsageError(
            "--predictions follows the rows' order: drop --shuffle and --passes."
        )
    refuse_to_overwrite(source.inputs, output, predictions, *pictures)
    solver.check(source.config.model)
    with replacing(output) as model_file:
        if solver.name == "sgd":
            order = Passes(passes, shuffle, seed)
            model, status = _learn_online(source, solver.workers or 1, order, predictions)
        else:
            model, status = _solve(source, solver)
        model.names = model.names if feature_names else {}
        write_state(model, model_file)
    text = status_text if solver.name == "sgd" else _solution_text
    show(status, as_json, text)
    pictures.write("Training", text(status), lambda: training_charts(model, status))


def _learn_online(
    source: Source, workers: int, passes: Passes, predictions: str | None
) -> tuple[ModelState, dict[str, Any]]:
    from streamgrad.files.output import replacing
    from streamgrad.reports.status import status_of
    from streamgrad.training.online import train as training

    with ExitStack() as stack:
        lines = stack.enter_context(replacing(predictions)) if predictions else None
        model = training.train(
            source.config,
            source.data(stack.enter_context(progress("Learning"))),
            workers,
            passes,
            (lambda numbers: lines.writelines([number_lines(numbers)])) if lines else None,
        )
    return model, status_of(model, {})


def _solve(source: Source, solver: Solver) -> tuple[ModelState, dict[str, Any]]:
    from streamgrad.features.spec import Spec
    from streamgrad.training.batch.problem import open_problem
    from streamgrad.training.batch.scaling import pieces_of

    spec = Spec.of(source.config)
    with ExitStack() as stack:
        with progress("Reading") as advance:
            pieces = pieces_of(source.data(advance), spec)
            problem = stack.enter_context(open_problem(spec, pieces, solver))
        problem.warn_of_rejects()
        with progress("Solving") as advance:
            solution = problem.solve(source.config.model, advance)
    model = problem.model(solution)
    return model, problem.status(model, solution)


def _solution_text(status: dict[str, Any]) -> str:
    rows = [(name, number(status[name])) for name in ("learned", "rejected")]
    rows += [(f"  {reason}", number(count)) for reason, count in status["rejects"].items()]
    rows += [("skipped", number(status["skipped"]))] if status["skipped"] else []
    rows += [("features", number(status["features"]))]
    rows += [(f"{status['loss_name']}, these rows", number(status["loss"]))]
    return f"{table(rows)}\n{status['advice']}"


@click.command()
@model_argument
@data_argument
@config_option(required=False)
@file_options
def predict(
    model_path: str, data: tuple[str, ...], config_path: Path | None, file_flags: dict[str, Any]
) -> None:
    """Print a prediction for each row of DATA."""
    from streamgrad.api import load
    from streamgrad.files.file_stream import Data
    from streamgrad.serving.stream_scorer import FileScorer

    scorer = FileScorer(load(model_path))
    for _, predictions in scorer.predictions(Data(data, _files(config_path, file_flags))):
        sys.stdout.buffer.write(number_lines(predictions))
    sys.stdout.buffer.flush()
    if scorer.bad_rows:
        raise DataError(f"{scorer.bad_rows:,} row(s) could not be read; their lines say nan")


@click.command()
@model_argument
@data_argument
@config_option(required=False)
@picture_options
@json_option
@file_options
def evaluate(
    model_path: str,
    data: tuple[str, ...],
    config_path: Path | None,
    pictures: Pictures,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Measure a model on DATA, beside always predicting the mean."""
    from streamgrad.api import load
    from streamgrad.files.file_stream import Data
    from streamgrad.reports import evaluation
    from streamgrad.reports.charts import evaluation_charts
    from streamgrad.serving.stream_scorer import FileScorer

    refuse_to_overwrite((model_path, *data), *pictures)
    model = load(model_path)
    scorer = FileScorer(model)
    with progress("Scoring") as advance:
        outcomes = scorer.outcomes(Data(data, _files(config_path, file_flags), advance))
    report = evaluation.evaluate(model.loss, *outcomes) | {"rejected": scorer.bad_rows}
    show(report, as_json, evaluation_text)
    pictures.write(
        "Evaluation", evaluation_text(report), lambda: evaluation_charts(model.loss, outcomes)
    )


def evaluation_text(report: dict[str, Any]) -> str:
    rows = [[f"{report['rows']:,} rows", "model", "constant"]]
    rows += [
        [name, number(report[name]), number(value)] for name, value in report["baseline"].items()
    ]
    rejected = f"\n{report['rejected']:,} row(s) were rejected." if report.get("rejected") else ""
    return table(rows) + rejected


@click.command()
@model_argument
@click.argument("data", nargs=-1)
@click.option("--top", type=click.IntRange(1), default=20, help="How many hashed weights to list.")
@click.option("--row", type=click.IntRange(1), help="Explain the prediction for this row of DATA.")
@config_option(required=False)
@json_option
@file_options
def inspect(
    model_path: str,
    data: tuple[str, ...],
    top: int,
    row: int | None,
    config_path: Path | None,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Show a model's strongest weights: those that it names itself, or those in DATA."""
    from streamgrad.api import load
    from streamgrad.features.naming import name_strongest
    from streamgrad.files.file_stream import Data
    from streamgrad.reports.inspection import describe_model, explain_row

    if row and not data:
        raise click.UsageError("--row needs DATA.")
    model = load(model_path)
    pieces = Data(data, _files(config_path, file_flags)).cells(model.state.spec, labelled=False)
    if row:
        show(explain_row(model, pieces, row), as_json, _explanation_text)
        return
    if data:
        samples = (piece.cells for piece in pieces)
        model.state.names = name_strongest(model.state, model.featurizer, samples, top)
    show(describe_model(model.state, top), as_json, _description_text)


def _explanation_text(report: dict[str, Any]) -> str:
    shares = [(name, number(share)) for name, share in report["shares"].items()]
    return table([("prediction", number(report["prediction"])), ("", ""), *shares])


def _description_text(report: dict[str, Any]) -> str:
    unit = "log-odds" if report["loss"] == "logistic" else "units"
    weights = {"intercept": report["intercept"]} | report["weights"]
    used = report["table"]
    parts = [
        table(
            [[f"{report['learned']:,} events learned; weights are in {unit} of {report['label']}."]]
        ),
        f"{used['used']:,} of {used['size']:,} weights are in use ({used['fill']:.2%}).\n",
        table([(name, number(weight)) for name, weight in weights.items()]),
    ]
    if report["curves"]:
        curves = [
            [name, *(f"{effect:+.3g} at {number(value)}" for value, effect in points)]
            for name, points in report["curves"].items()
        ]
        parts += ["\nNumeric fields, against their centre:", table(curves)]
    return "\n".join(parts)


COMMANDS = (train, predict, evaluate, inspect)
