"""The `inspect` command."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.output import number, show, table
from streamgrad.cli.options.common import (
    config_option,
    file_options,
    files_of,
    json_option,
    model_argument,
)


@click.command()
@model_argument
@click.argument("data", nargs=-1)
@click.option("--top", type=click.IntRange(1), default=20, help="How many hashed weights to list.")
@click.option("--row", type=click.IntRange(1), help="Explain the prediction for this row of DATA.")
@click.option("--against", metavar="OLD", help="Show what differs from this earlier model file.")
@config_option(required=False)
@json_option
@file_options
def inspect(
    model_path: str,
    data: tuple[str, ...],
    top: int,
    row: int | None,
    against: str | None,
    config_path: Path | None,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Show a model's strongest weights: those that it names itself, or those in DATA."""
    from streamgrad.features.featurize import Featurizer
    from streamgrad.features.stages import staged
    from streamgrad.files.file_stream import FileStream
    from streamgrad.model.file import load_state
    from streamgrad.reports.differences import describe_differences
    from streamgrad.reports.inspection import describe_model, explain_row
    from streamgrad.reports.strongest import name_strongest

    if row and (against or not data):
        raise click.UsageError("--row needs DATA, and does not go with --against.")
    model = load_state(model_path)
    slices = staged(
        FileStream(data, files_of(config_path, file_flags)),
        model.spec,
        False,
        windows=model.windows,
    )
    if row:
        show(explain_row(model, slices, row), as_json, _explanation_text)
        return
    samples = (events.cells for events in slices)
    if against:
        found = describe_differences(load_state(against), model, samples if data else None, top)
        show(found, as_json, _differences_text)
        return
    if data:
        model.names = name_strongest(model, Featurizer(model.spec), samples, top)
    show(describe_model(model, top), as_json, _description_text)


def _explanation_text(report: dict[str, Any]) -> str:
    shares = [(name, number(share)) for name, share in report["shares"].items()]
    said = report["prediction"]
    named = (
        {f"class {name}": chance for name, chance in said.items()}
        if isinstance(said, dict)
        else {"prediction": said}
    )
    return table([*((name, number(value)) for name, value in named.items()), ("", ""), *shares])


def _differences_text(report: dict[str, Any]) -> str:
    sides = {key: report[key] for key in ("version", "learned")} | report["weights"]
    rows = [("", "old", "new", "change")]
    rows += [
        (name, number(both["old"]), number(both["new"]), number(both["new"] - both["old"]))
        for name, both in sides.items()
    ]
    curves = [
        [f"{name}, {side}", *(f"{effect:+.3g} at {number(value)}" for value, effect in points)]
        for name, both in report["curves"].items()
        for side, points in both.items()
    ]
    notes = [[change] for change in report["changes"]]
    notes += [
        [f"Pair {how}: {pair}"] for how in ("gained", "lost") for pair in report[f"pairs_{how}"]
    ]
    return "\n\n".join(filter(None, [table(notes), table(rows), table(curves)]))


def _description_text(report: dict[str, Any]) -> str:
    unit = report["unit"] or "units"
    weights = {"intercept": report["intercept"]} | report["weights"]
    used, label = report["table"], report["label"]
    label += f" = {report['classes'][0]}" if report["classes"] else ""
    parts = [
        table([[f"{report['learned']:,} events learned; weights are in {unit} of {label}."]]),
        f"{used['used']:,} of {used['size']:,} weights are in use ({used['fill']:.2%}).\n",
        table([(name, number(weight)) for name, weight in weights.items()]),
    ]
    if report["curves"]:
        curves = [
            [name, *(f"{effect:+.3g} at {number(value)}" for value, effect in points)]
            for name, points in report["curves"].items()
        ]
        parts += ["\nNumeric fields, against their centre:", table(curves)]
    if report["pairs"]:
        pairs = [
            (" & ".join(pair["fields"]), f"{pair['strength']:.1%}") for pair in report["pairs"]
        ]
        parts += ["\nPairs of fields, by how much of the error they explained:", table(pairs)]
    if (share := report["network_share"]) is not None:
        parts += [
            f"\nThe network makes {share:.0%} of each prediction, and these weights the rest."
        ]
    return "\n".join(parts)
