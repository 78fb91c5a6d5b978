"""Commands on files and stored models: `train`, `predict`, `evaluate` and `inspect`."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.options import (
    config_option,
    data_argument,
    file_options,
    files_table,
    json_option,
    model_argument,
    names_option,
    output_option,
    read_config,
)
from streamgrad.cli.output import number, number_lines, progress, show, status_text, table
from streamgrad.errors import DataError

if TYPE_CHECKING:
    from streamgrad.config import Config, Files


def config_for_files(
    data: tuple[str, ...], config_path: Path | None, label: str | None, file_flags: dict[str, Any]
) -> Config:
    """The config that -c names, or the one that `init` would print."""
    from msgspec.structs import replace

    from streamgrad.config import Config

    if config_path and not label:
        config = read_config(config_path)
        return replace(config, files=files_table(config, file_flags))
    if config_path or not label:
        raise click.UsageError("Give either -c FILE or --label FIELD.")
    from streamgrad.formats.files import sample_events
    from streamgrad.offline.infer import infer_config

    files = files_table(None, file_flags)
    found = infer_config(sample_events(data, files), label)
    for note in found.feature_notes:
        click.echo(table([[note]]), err=True)
    return Config(files=files, label=found.label, features=found.features, model=found.model)


def _files(config_path: Path | None, file_flags: dict[str, Any]) -> Files:
    return files_table(read_config(config_path) if config_path else None, file_flags)


@click.command()
@data_argument
@config_option(required=False)
@click.option("--label", metavar="FIELD", help="In place of -c: infer the config, as `init` would.")
@output_option
@click.option(
    "--workers", type=click.IntRange(1, 1024), default=1, help="Merge as many workers would."
)
@click.option("--passes", type=click.IntRange(1), default=1, help="Over the data.")
@click.option("--shuffle", is_flag=True, help="Learn the rows in a random order.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the shuffle.")
@click.option("--predictions", metavar="FILE", help="Write each row's before-update prediction.")
@names_option
@json_option
@file_options
def train(
    data: tuple[str, ...],
    config_path: Path | None,
    label: str | None,
    output: str,
    workers: int,
    passes: int,
    shuffle: bool,
    seed: int,
    predictions: str | None,
    feature_names: bool,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Learn a model from DATA, with no broker."""
    from streamgrad.formats.output import replacing
    from streamgrad.model.file import write_state
    from streamgrad.monitoring.status import status_of
    from streamgrad.offline import train as training
    from streamgrad.offline.events import Data
    from streamgrad.offline.passes import Passes

    if predictions and (shuffle or passes > 1):
        raise click.UsageError(
            "--predictions follows the rows' order: drop --shuffle and --passes."
        )
    refuse_to_overwrite(data, output, predictions)
    config = config_for_files(data, config_path, label, file_flags)
    with ExitStack() as stack:
        model_file = stack.enter_context(replacing(output))
        lines = stack.enter_context(replacing(predictions)) if predictions else None
        model = training.train(
            config,
            Data(data, config.files, stack.enter_context(progress("Learning"))),
            workers,
            Passes(passes, shuffle, seed),
            (lambda numbers: lines.writelines([number_lines(numbers)])) if lines else None,
        )
        model.names = model.names if feature_names else {}
        write_state(model, model_file)
    show(status_of(model, {}), as_json, status_text)


def refuse_to_overwrite(data: tuple[str, ...], *outputs: str | None) -> None:
    taken = {Path(path).resolve() for path in data}
    for output in filter(None, outputs):
        if Path(output).resolve() in taken and Path(output).is_file():
            raise click.UsageError(f"{output} is also an input; write to another file.")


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
    from streamgrad.offline.events import Data
    from streamgrad.offline.scoring import FileScorer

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
@json_option
@file_options
def evaluate(
    model_path: str,
    data: tuple[str, ...],
    config_path: Path | None,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Measure a model on DATA, beside always predicting the mean."""
    from streamgrad.api import load
    from streamgrad.offline.events import Data
    from streamgrad.offline.scoring import FileScorer

    with progress("Scoring") as advance:
        report = FileScorer(load(model_path)).evaluate(
            Data(data, _files(config_path, file_flags), advance)
        )
    show(report, as_json, _evaluation_text)


def _evaluation_text(report: dict[str, Any]) -> str:
    rows = [[f"{report['rows']:,} rows", "model", "constant"]]
    rows += [
        [name, number(report[name]), number(value)] for name, value in report["baseline"].items()
    ]
    rejected = f"\n{report['rejected']:,} row(s) were rejected." if report["rejected"] else ""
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
    from streamgrad.offline.events import Data
    from streamgrad.offline.inspection import describe_model, explain_row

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
