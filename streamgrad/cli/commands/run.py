"""Commands that run a pipeline or look at one."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number, progress, show, status_text, table
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    metrics_options,
    names_option,
    output_option,
    read_config,
    refuse_to_overwrite,
)
from streamgrad.errors import DataError, StreamgradError, Unavailable

if TYPE_CHECKING:
    from streamgrad.model.state import ModelState

log = logging.getLogger(__name__)

_LOG_EVERY_S = 10.0
_RUN_GRACE_S = 15.0


@click.command()
@config_option()
@metrics_options
@click.option("--supervised", is_flag=True, hidden=True)
@click.option("--backlog-only", is_flag=True, hidden=True)
def worker(
    config_path: Path, metrics: tuple[str, int] | None, supervised: bool, backlog_only: bool
) -> None:
    """Learn from a share of the topic's partitions. Start as many as you like."""
    from streamgrad.consumers.runtime.service import service_stop

    should_stop, config = service_stop(supervised), read_config(config_path)
    from streamgrad.consumers.runtime.children import await_release
    from streamgrad.consumers.worker import run_worker

    if supervised:
        await_release()
    run_worker(config, should_stop, metrics, supervised, expects_more=not backlog_only)


@click.command()
@config_option()
@metrics_options
def reducer(config_path: Path, metrics: tuple[str, int] | None) -> None:
    """Merge the workers' partials into one model. Further reducers stand by."""
    from streamgrad.consumers.runtime.service import service_stop

    should_stop, config = service_stop(), read_config(config_path)
    from streamgrad.consumers.reducer import run_reducer

    run_reducer(config, should_stop, metrics)


@click.command()
@config_option()
@click.option("--workers", type=click.IntRange(1, 1024), default=1, help="Processes that learn.")
@click.option(
    "--until-end", is_flag=True, help="Stop once the model holds what the topic holds now."
)
@metrics_options
@json_option
def run(
    config_path: Path, workers: int, until_end: bool, metrics: tuple[str, int] | None, as_json: bool
) -> None:
    """Run a reducer and workers here, and the join if the config has one.

    The workers, then the join, serve metrics on the ports after the reducer's.
    """
    from streamgrad.consumers.runtime.children import Children
    from streamgrad.consumers.runtime.service import service_stop

    signalled, config = service_stop(grace_s=_RUN_GRACE_S), read_config(config_path)
    config.require_source()
    # The children load their code while this process loads its own.
    with closing(Children(config, config_path, workers, metrics, until_end)) as children:
        from streamgrad.consumers.runtime.supervisor import Backlog, await_source, supervise
        from streamgrad.kafka.cluster import Cluster
        from streamgrad.reports.status import status_of

        cluster = Cluster(config.kafka_properties())
        await_source(config, cluster, children)
        backlog = Backlog(config, cluster)
        with progress("Learning") as advance:
            note = _progress_noter(advance, until_end)

            def should_stop(model: ModelState | None) -> bool:
                if model is None or not backlog.is_known_to(model):
                    return signalled()
                note(model, lag := sum(backlog.lags(model).values()))
                return signalled() or (until_end and lag == 0)

            model = supervise(config, cluster, children, should_stop, metrics)
    status = status_of(model, (backlog if signalled() else Backlog(config, cluster)).lags(model))
    show(status, as_json, status_text)
    if status["rejected"] and not status["learned"]:
        raise DataError(f"every event was rejected; the topic {config.name}.rejects says why")


def _progress_noter(
    advance: Callable[[int, float | None], None] | None, until_end: bool
) -> Callable[[ModelState, int], None]:
    """Moves the bar, or with no terminal logs a line now and then."""
    from streamgrad.reports.status import status_of

    most_lag, logged_s, counted = 1, time.monotonic(), None

    def note(model: ModelState, lag: int) -> None:
        nonlocal most_lag, logged_s, counted
        learned, most_lag = model.head.total("learned"), max(most_lag, lag)
        if advance:
            done = 1 - lag / most_lag if until_end else None
            advance(0 if counted is None else learned - counted, done)
        elif time.monotonic() - logged_s > _LOG_EVERY_S and learned != counted:
            loss = status_of(model, {})["loss"]
            log.info("Learned %s events; loss %s", number(learned), number(loss))
            logged_s = time.monotonic()
        counted = learned

    return note


@click.command()
@config_option()
@output_option
@names_option
def export(config_path: Path, output: str, feature_names: bool) -> None:
    """Write the pipeline's model to a file."""
    refuse_to_overwrite([str(config_path)], output)
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.consumers.source import latest_events
    from streamgrad.features.featurize import Featurizer
    from streamgrad.features.naming import NAMING_EVENTS, name_strongest
    from streamgrad.model.file import save_state

    with closing(PipelineReader(config)) as reader:
        model = reader.served_model()
        if feature_names:
            featurizer = Featurizer(model.spec)
            try:
                events = latest_events(config, reader.cluster, model.spec, NAMING_EVENTS)
                model.names = name_strongest(model, featurizer, [events])
            except (StreamgradError, Unavailable) as error:
                log.warning("The file will name no features: %s", error)
    save_state(model, output)
    learned = model.head.total("learned")
    log.info(
        "Wrote version %d, with %s events learned, to %s",
        model.head.version,
        number(learned),
        output,
    )


@click.command()
@config_option()
@click.option(
    "--to",
    "target",
    metavar="VERSION",
    help='A listed version; "good" for the last one with no sign of trouble; or "latest" to keep '
    "the weights and have the guard accept them.",
)
@json_option
def rollback(config_path: Path, target: str | None, as_json: bool) -> None:
    """List the kept versions, or restore one. Events learned since are not learned again."""
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.consumers.rollback import list_versions, roll_back

    with closing(PipelineReader(config)) as reader:
        head = reader.require_model().head
    if target is None:
        show(list_versions(head), as_json, _versions_text)
        return
    head = roll_back(config, reader.cluster, head, target)
    show(
        {"restored": head.restored_version, "version": head.version},
        as_json,
        lambda done: f"Restored version {done['restored']}; the model is at {done['version']}.",
    )


def _versions_text(listed: dict[str, Any]) -> str:
    rows = [("version", "time (UTC)", "learned", "")]
    rows += [
        (str(kept["version"]), kept["time"] or "-", number(kept["learned"]), kept["note"])
        for kept in listed["versions"]
    ]
    return f"{table(rows)}\nRestore one with --to VERSION."


COMMANDS = (worker, reducer, run, export, rollback)
