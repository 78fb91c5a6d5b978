"""Commands that run a pipeline or look at one."""

from __future__ import annotations

import logging
import os
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamgrad.cli.options import (
    config_option,
    json_option,
    metrics_options,
    names_option,
    output_option,
    read_config,
)
from streamgrad.cli.output import number, progress, show, status_text
from streamgrad.errors import DataError, StreamgradError, Unavailable

if TYPE_CHECKING:
    from streamgrad.model.state import ModelState

log = logging.getLogger(__name__)

_LOG_EVERY_S = 10.0


@click.command()
@config_option()
@metrics_options
@click.option("--supervised", is_flag=True, hidden=True)
def worker(config_path: Path, metrics: tuple[str, int] | None, supervised: bool) -> None:
    """Learn from a share of the topic's partitions. Start as many as you like."""
    from streamgrad.consumers.service import StopSignal

    signalled, parent = StopSignal(), os.getppid()
    config = read_config(config_path)
    from streamgrad.consumers.worker import run_worker

    run_worker(config, lambda: signalled() or (supervised and os.getppid() != parent), metrics)


@click.command()
@config_option()
@metrics_options
def reducer(config_path: Path, metrics: tuple[str, int] | None) -> None:
    """Merge the workers' partials into one model. Further reducers stand by."""
    from streamgrad.consumers.service import StopSignal

    signalled, config = StopSignal(), read_config(config_path)
    from streamgrad.consumers.reducer import run_reducer

    run_reducer(config, signalled, metrics)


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
    """Run a reducer and workers here. Workers serve metrics on the ports after the reducer's."""
    from streamgrad.consumers.service import StopSignal

    signalled, config = StopSignal(), read_config(config_path)
    from streamgrad.consumers.supervisor import run_pipeline
    from streamgrad.kafka.cluster import Cluster
    from streamgrad.monitoring.status import lags, status_of

    cluster = Cluster(config.kafka_properties())
    partitions = cluster.partitions(config.require_source().topics)
    firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)
    topic_ids = {
        topic: id_ for topic, (id_, _) in cluster.describe(config.require_source().topics).items()
    }
    backlog, logged_s, counted = 0, time.monotonic(), None

    with progress("Learning") as advance:

        def should_stop(model: ModelState | None) -> bool:
            nonlocal backlog, logged_s, counted
            if model is None or not topic_ids.items() <= model.head.topic_ids.items():
                return signalled()
            lag, learned = sum(lags(model, firsts, ends).values()), model.head.total("learned")
            backlog = max(backlog, lag, 1)
            if advance:
                advance(
                    0 if counted is None else learned - counted,
                    1 - lag / backlog if until_end else None,
                )
            elif time.monotonic() - logged_s > _LOG_EVERY_S and learned != counted:
                log.info(
                    "Learned %s events; loss %s",
                    number(learned),
                    number(status_of(model, {})["loss"]),
                )
                logged_s = time.monotonic()
            counted = learned
            return signalled() or (until_end and lag == 0)

        model = run_pipeline(config, config_path, cluster, workers, should_stop, metrics)
    status = status_of(
        model, lags(model, firsts, ends if signalled() else cluster.end_offsets(partitions))
    )
    show(status, as_json, status_text)
    if status["rejected"] and not status["learned"]:
        raise DataError(f"every event was rejected; the topic {config.name}.rejects says why")


@click.command()
@config_option()
@output_option
@names_option
def export(config_path: Path, output: str, feature_names: bool) -> None:
    """Write the pipeline's model to a file."""
    config = read_config(config_path)
    from streamgrad.consumers.events import latest_events
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.features.featurize import Featurizer
    from streamgrad.features.naming import NAMING_EVENTS, name_strongest
    from streamgrad.model.file import save_state

    with closing(PipelineReader(config)) as reader:
        model = reader.require_model()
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


COMMANDS = (worker, reducer, run, export)
