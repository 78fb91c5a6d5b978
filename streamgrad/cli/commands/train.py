"""The `train` command."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import (
    number,
    prediction_lines,
    progress,
    show,
    table,
)
from streamgrad.cli.display.status import status_text
from streamgrad.cli.options.common import (
    json_option,
    names_option,
    output_option,
    refuse_to_overwrite,
)
from streamgrad.cli.options.pictures import Pictures, picture_options
from streamgrad.cli.options.solver import solver_options
from streamgrad.cli.options.training_input import TrainingInput, training_data

if TYPE_CHECKING:
    from streamgrad.training.solver import Solver


@click.command()
@training_data
@output_option
@solver_options
@click.option("--passes", type=click.IntRange(1), default=1, help="Over the data, for sgd.")
@click.option(
    "--shuffle/--no-shuffle",
    default=None,
    help="Learn the rows in a random order, for sgd.  [default: if sorted, but not by time]",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the shuffle.")
@click.option(
    "--predictions",
    metavar="FILE",
    help="Write each row's prediction by the model of --delay before, or else of the row before.",
)
@click.option(
    "--delay",
    metavar="N|TIME",
    help="How old the model is when it answers: rows, or a time such as 10m.",
)
@names_option
@picture_options
@json_option
def train(
    source: TrainingInput,
    output: str,
    solver: Solver,
    passes: int,
    shuffle: bool | None,
    seed: int,
    predictions: str | None,
    delay: str | None,
    feature_names: bool,
    pictures: Pictures,
    as_json: bool,
) -> None:
    """Learn a model from DATA, with no broker."""
    from msgspec.structs import replace

    from streamgrad.config.delay import parse_delay
    from streamgrad.files.output import replacing
    from streamgrad.model.file import write_state
    from streamgrad.reports.charts import training_charts
    from streamgrad.training.fitting import fit_model
    from streamgrad.training.online.passes import Passes

    if solver.name != "sgd" and (predictions or delay or shuffle or passes > 1):
        raise click.UsageError(
            "--predictions, --delay, --passes and --shuffle are for --solver sgd."
        )
    if predictions and (shuffle or passes > 1):
        raise click.UsageError(
            "--predictions follows the rows' order: drop --shuffle and --passes."
        )
    if delay is not None:
        try:
            label = replace(source.config.label, delay=delay)
            source = source._replace(config=replace(source.config, label=label))
            parse_delay(delay)
        except ValueError as error:
            raise click.UsageError(f"--delay: {error}.") from None
    refuse_to_overwrite(source.inputs, output, predictions, *pictures)
    solver.check(source.config.model)
    with replacing(output) as model_file, ExitStack() as stack:
        lines = stack.enter_context(replacing(predictions)) if predictions else None
        write = (lambda *found: lines.writelines([prediction_lines(*found)])) if lines else None
        order, stream = Passes(passes, shuffle, seed), source.stream(None)
        model, status = fit_model(source.config, stream, solver, order, write, progress)
        model.names = model.names if feature_names else {}
        write_state(model, model_file)
    text = status_text if solver.name == "sgd" else _solution_text
    show(status, as_json, text)
    pictures.write("Training", text(status), lambda: training_charts(model, status))


def _solution_text(status: dict[str, Any]) -> str:
    rows = [(name, number(status[name])) for name in ("learned", "rejected")]
    rows += [(f"  {reason}", number(count)) for reason, count in status["rejects"].items()]
    rows += [("skipped", number(status["skipped"]))] if status["skipped"] else []
    rows += [("features", number(status["features"]))]
    rows += [(f"{status['loss_name']}, these rows", number(status["loss"]))]
    return f"{table(rows)}\n{status['advice']}"
