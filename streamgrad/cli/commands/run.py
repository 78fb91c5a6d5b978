"""The `run` command."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamgrad.cli.display.output import number, progress, show
from streamgrad.cli.display.status import status_text
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    metrics_options,
    read_config,
)
from streamgrad.errors import DataError

if TYPE_CHECKING:
    from streamgrad.model.state import ModelState

log = logging.getLogger(__name__)

_LOG_EVERY_S = 10.0
_RUN_GRACE_S = 15.0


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
        from streamgrad.consumers.supervisor import Backlog, await_source, supervise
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
        raise DataError(
            f"every event was rejected; the topic {config.names.rejects_topic} says why"
        )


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
            loss = status_of(model, {})["served_loss"]
            log.info("Learned %s events; served loss %s", number(learned), number(loss))
            logged_s = time.monotonic()
        counted = learned

    return note
