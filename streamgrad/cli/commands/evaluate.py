"""The `evaluate` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import progress, show
from streamgrad.cli.display.results import evaluation_text
from streamgrad.cli.options.common import (
    config_option,
    data_argument,
    file_options,
    files_of,
    json_option,
    model_argument,
    refuse_to_overwrite,
)
from streamgrad.cli.options.pictures import Pictures, picture_options

if TYPE_CHECKING:
    pass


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
    from streamgrad.files.file_stream import FileStream
    from streamgrad.model.file import load_state
    from streamgrad.reports import evaluation
    from streamgrad.reports.charts import evaluation_charts
    from streamgrad.serving.stream_scorer import StreamScorer

    refuse_to_overwrite((model_path, *data), *pictures)
    model = load_state(model_path)
    scorer = StreamScorer(model)
    with progress("Scoring") as advance:
        stream = FileStream(data, files_of(config_path, file_flags), advance)
        outcomes = evaluation.outcomes_of(scorer.predictions(stream, labelled=True), stream.name)
    report = evaluation.evaluate(model.loss, model.link, outcomes) | {
        "rejected": scorer.rejects.count
    }
    show(report, as_json, evaluation_text)
    pictures.write(
        "Evaluation", evaluation_text(report), lambda: evaluation_charts(model.loss, outcomes)
    )
