"""The `predict` command."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import prediction_lines
from streamgrad.cli.options.common import (
    config_option,
    data_argument,
    file_options,
    files_of,
    keep_option,
    model_argument,
    refuse_to_overwrite,
)
from streamgrad.errors import DataError

if TYPE_CHECKING:
    from streamgrad.jit import Array

_FORMATS = ("lines", "csv", "jsonl", "parquet")


@click.command()
@model_argument
@data_argument
@keep_option
@click.option("-o", "--output", metavar="FILE", help="In place of standard output.")
@click.option(
    "--format",
    "kind",
    type=click.Choice(_FORMATS),
    help="[default: by the ending of FILE; or else lines, and with --keep csv]",
)
@config_option(required=False)
@file_options
def predict(
    model_path: str,
    data: tuple[str, ...],
    kept: tuple[str, ...],
    output: str | None,
    kind: str | None,
    config_path: Path | None,
    file_flags: dict[str, Any],
) -> None:
    """Give a prediction for each row of DATA. A pipe's rows are answered as they come."""
    from streamgrad.events.kept import Keeping
    from streamgrad.files.file_stream import FileStream
    from streamgrad.files.output import replacing
    from streamgrad.files.tables_out import table_writer
    from streamgrad.model.file import load_state
    from streamgrad.serving.stream_scorer import StreamScorer

    ending = Path(output or "").suffix[1:].lower()
    kind = kind or (ending if ending in _FORMATS else "csv" if kept else "lines")
    if (kept and kind == "lines") or any(name.startswith("prediction") for name in kept):
        raise click.UsageError('--keep needs a --format with columns, and none named "prediction".')
    refuse_to_overwrite((model_path, *data), output)
    scorer, files = StreamScorer(model := load_state(model_path)), files_of(config_path, file_flags)
    stream = Keeping(FileStream(data, files, is_live=True), list(dict.fromkeys(kept)))
    with (
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
        table_writer(file, kind) as write,
    ):
        for _, predictions in scorer.predictions(stream):
            if kind == "lines":
                file.write(prediction_lines(predictions, model.classes))
            else:
                write(stream.take(len(predictions)) | _as_columns(predictions, model.classes))
            file.flush()
    if scorer.rejects.count:
        word = "nan" if model.classes is None else "null"
        shown = f"their lines say {word}" if kind == "lines" else "they have no prediction"
        raise DataError(f"{scorer.rejects.count:,} row(s) could not be read; {shown}")


def _as_columns(predictions: Array, classes: Sequence[str] | None) -> dict[str, list[Any]]:
    names = ["prediction"] if classes is None else [f"prediction_{name}" for name in classes]
    columns = predictions.reshape(len(predictions), len(names)).T.tolist()
    known = ([value if value == value else None for value in column] for column in columns)
    return dict(zip(names, known, strict=True))
