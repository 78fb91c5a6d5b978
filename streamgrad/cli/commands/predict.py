"""The `predict` command."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number_lines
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
    from streamgrad.api import load
    from streamgrad.files.file_stream import Data
    from streamgrad.serving.stream_scorer import FileScorer

    scorer = FileScorer(load(model_path))
    for _, predictions in scorer.predictions(Data(data, files_of(config_path, file_flags))):
        sys.stdout.buffer.write(number_lines(predictions))
    sys.stdout.buffer.flush()
    if scorer.bad_rows:
        raise DataError(f"{scorer.bad_rows:,} row(s) could not be read; their lines say nan")
