"""The `compare` command."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import Any

import click

from streamgrad.cli.display.comparison import comparison_text, watching
from streamgrad.cli.display.output import progress, show
from streamgrad.cli.options.common import (
    config_option,
    file_options,
    files_of,
    json_option,
    metrics_options,
    read_config,
)


@click.command()
@config_option(required=False)
@click.argument("others", nargs=-1, required=True, metavar="OTHER...")
@click.option(
    "--data", multiple=True, metavar="DATA", help="Compare model files on this. May be repeated."
)
@click.option("--until-end", is_flag=True, help="Score only what the topic holds now.")
@click.option("--watch", is_flag=True, help="Keep it up to date until Ctrl-C, past any verdict.")
@metrics_options
@json_option
@file_options
def compare(
    config_path: Path | None,
    others: tuple[str, ...],
    data: tuple[str, ...],
    until_end: bool,
    watch: bool,
    metrics: tuple[str, int] | None,
    as_json: bool,
    file_flags: dict[str, Any],
) -> None:
    """Say whether challengers are better than the live model, on events that none has learned.

    \b
    Running pipelines:  compare -c LIVE.toml OTHER.toml...
    Model files:        compare LIVE.model OTHER.model... --data DATA
    """
    if data and (until_end or watch or metrics):
        raise click.UsageError("--until-end, --watch and --metrics-port are for pipelines.")
    if data:
        report = _of_files(others, data, config_path, file_flags)
    elif config_path:
        report = _of_pipelines(
            [config_path, *map(Path, others)], until_end, watch, metrics, as_json
        )
    else:
        raise click.UsageError("Give -c with the live pipeline's config, or --data for models.")
    show(report, as_json, comparison_text)


def _of_files(
    paths: tuple[str, ...], data: tuple[str, ...], config: Path | None, file_flags: dict[str, Any]
) -> dict[str, Any]:
    from streamgrad.errors import DataError
    from streamgrad.files.file_stream import FileStream
    from streamgrad.model.file import load_state
    from streamgrad.reports.comparison import Comparison

    if len(set(paths)) < max(len(paths), 2):
        raise click.UsageError("Give two or more model files, each once.")
    if "-" in data:
        raise click.UsageError("DATA is read once for each model, so it takes no pipe.")
    models = {path: load_state(path) for path in paths}
    comparison = Comparison({path: model.spec for path, model in models.items()})
    with progress("Scoring") as advance:
        comparison.add_stream(models, FileStream(data, files_of(config, file_flags), advance))
    if not (report := comparison.report())["events"]:
        raise DataError(f"no row of {data[0]} can be scored against a label by every model")
    return report


def _of_pipelines(
    paths: list[Path], until_end: bool, watch: bool, metrics: tuple[str, int] | None, as_json: bool
) -> dict[str, Any]:
    from streamgrad.consumers.runtime.service import service_stop, step_until

    signalled, configs = service_stop(), list(map(read_config, paths))
    from streamgrad.consumers.comparing import PipelineComparison
    from streamgrad.monitoring.comparison import ComparisonMetrics
    from streamgrad.reports.comparison import TOO_EARLY

    with closing(PipelineComparison(configs, until_end)) as run, watching(watch, as_json) as draw:
        latest = ComparisonMetrics(run.comparison.report())
        if metrics:
            from streamgrad.monitoring.http import serve_endpoints

            serve_endpoints(latest, metrics)

        def step() -> None:
            run.step()
            latest.report = run.comparison.report()
            draw(latest.report)

        def is_over() -> bool:
            verdicts = [found["verdict"] for found in latest.report["challengers"].values()]
            goes_on = until_end or watch or metrics or TOO_EARLY in verdicts
            return signalled() or run.has_ended or not goes_on

        step_until(is_over, step)
    return latest.report
