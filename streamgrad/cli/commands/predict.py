"""The `predict` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import prediction_lines
from streamgrad.cli.options.common import (
    config_option,
    data_argument,
    file_options,
    files_of,
    model_argument,
)
from streamgrad.errors import DataError

if TYPE_CHECKING:
    pass


@click.command()
@model_argument
@data_argument
@config_option(required=False)
@file_options
def predict(
    model_path: str, data: tuple[str, ...], config_path: Path | None, file_flags: dict[str, Any]
) -> None:
    """Print a prediction for each row of DATA."""
    from streamgrad.files.file_stream import FileStream
    from streamgrad.model.file import load_state
    from streamgrad.serving.stream_scorer import StreamScorer

    scorer = StreamScorer(model := load_state(model_path))
    for _, predictions in scorer.predictions(FileStream(data, files_of(config_path, file_flags))):
        sys.stdout.buffer.write(prediction_lines(predictions, model.classes))
    sys.stdout.buffer.flush()
    if scorer.rejects.count:
        word = "nan" if model.classes is None else "null"
        raise DataError(
            f"{scorer.rejects.count:,} row(s) could not be read; their lines say {word}"
        )
