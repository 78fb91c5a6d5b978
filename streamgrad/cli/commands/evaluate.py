"""The `evaluate` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.causes import segments_text
from streamgrad.cli.display.output import progress, show
from streamgrad.cli.display.results import evaluation_text, policy_text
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
from streamgrad.errors import DataError

if TYPE_CHECKING:
    from streamgrad.config import Files
    from streamgrad.model.state import ModelState


@click.command()
@model_argument
@data_argument
@click.option(
    "--by", multiple=True, metavar="FIELD", help="For each of its values too. May be repeated."
)
@click.option(
    "--policy", is_flag=True, help="Estimate what its choices would have earned, from logged ones."
)
@click.option(
    "--action",
    metavar="FIELD",
    help="For --policy, of other logs than a server's: what was chosen.",
)
@click.option("--probability", metavar="FIELD", help="With --action: the chance that it had.")
@config_option(required=False)
@picture_options
@json_option
@file_options
def evaluate(
    model_path: str,
    data: tuple[str, ...],
    by: tuple[str, ...],
    policy: bool,
    action: str | None,
    probability: str | None,
    config_path: Path | None,
    pictures: Pictures,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Measure a model on DATA, beside always predicting the mean."""
    from streamgrad.files.file_stream import FileStream
    from streamgrad.model.file import load_state
    from streamgrad.reports.findings import evaluation

    refuse_to_overwrite((model_path, *data), *pictures)
    model = load_state(model_path)
    if (action or probability) and not (policy and action and probability):
        raise click.UsageError("--action and --probability need each other, and --policy.")
    if by and (policy or "-" in data):
        raise click.UsageError("--by reads DATA again, so it takes no pipe; nor does --policy fit.")
    if policy:
        report = _policy_report(model, data, files_of(config_path, file_flags), action, probability)
        show(report, as_json, policy_text)
        return
    with progress("Scoring") as advance:
        report = evaluation(model, FileStream(data, files_of(config_path, file_flags), advance), by)
    parts = [evaluation_text(report)]
    parts += [
        segments_text(name, model.loss.title, own) for name, own in report.get("by", {}).items()
    ]
    show(report, as_json, lambda _: "\n\n".join(parts))
    pictures.write("Evaluation", "\n\n".join(parts), report.charts)


def _policy_report(
    model: ModelState,
    data: tuple[str, ...],
    files: Files,
    action: str | None,
    probability: str | None,
) -> dict[str, Any]:
    from streamgrad.files.python_events import as_values
    from streamgrad.files.reading import read_files
    from streamgrad.reports.policy import estimate_policy
    from streamgrad.reports.policy_logs import Batches, PolicyReader, actions_in

    def batches() -> Batches:
        return ((b.place, as_values(b.events, as_decoded=True)) for b in read_files(data, files))

    if action and "-" in data:
        raise click.UsageError("--action reads DATA twice, so it takes no pipe.")
    actions = actions_in(batches(), action) if action else {}
    if not (decisions := list(PolicyReader(model, probability, action, actions).read(batches()))):
        raise DataError(
            f"{data[0]} has no labelled choice of a server's; `record` the source topic of a "
            "pipeline with a [join], or for other logs give --action and --probability"
        )
    return estimate_policy(decisions)
