"""What a command fits a model to: files or a topic, and a config."""

from __future__ import annotations

import functools
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamgrad.cli.display.output import table
from streamgrad.cli.options.common import (
    Callback,
    config_option,
    file_options,
    files_table,
    filter_option,
    id_option,
    range_options,
    read_config,
)

if TYPE_CHECKING:
    from streamgrad.config import Config, Files
    from streamgrad.events.stream import EventStream, OnProgress
    from streamgrad.kafka.topic_stream import Bounds


def _inferred_config(
    data: tuple[str, ...],
    files: Files,
    label: str,
    filter_: str | None,
    id_: str | None,
    solver: str,
) -> Config:
    from streamgrad.autoconfig.sampling import sample_events
    from streamgrad.autoconfig.training_config import training_config

    events = sample_events(data, files, label, filter_)
    config, notes = training_config(events, files, label, solver, filter_, id_)
    for note in notes:
        click.echo(table([[note]]), err=True)
    return config


class TrainingInput(NamedTuple):
    """Files, or with `bounds` a range of the config's topic."""

    config: Config
    config_path: Path | None
    paths: tuple[str, ...]
    bounds: Bounds | None

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.paths, str(self.config_path)) if self.config_path else self.paths

    def inferred(self, solver: str) -> Config:
        """What `init` makes of the same events, for the config's label."""
        from streamgrad.autoconfig.infer import infer_config
        from streamgrad.autoconfig.sampling import sample_events
        from streamgrad.config import Config
        from streamgrad.consumers.samples import sample_topics

        config, label = self.config, self.config.label
        named = f"{label.field} {label.positive_if}" if label.positive_if else label.field
        if self.bounds:
            kafka = {key: str(value) for key, value in config.kafka.items()}
            events = sample_topics(config.name, kafka, config.require_source())[1]
        elif "-" in self.paths:
            raise click.UsageError("--search fields reads DATA twice, so it takes no pipe.")
        else:
            events = sample_events(self.paths, config.files, named, label.filter)
        order = config.files.date_order
        found = infer_config(events, named, label.filter, label.id, order, solver == "exact")
        return Config(label=found.label, derived=found.derived, features=found.features)

    def stream(self, on_progress: OnProgress | None) -> EventStream:
        if self.bounds:
            from streamgrad.kafka.topic_stream import topic_stream

            return topic_stream(self.config, self.bounds, on_progress)
        from streamgrad.files.file_stream import FileStream

        return FileStream(self.paths, self.config.files, on_progress)


def training_data(command: Callback) -> Callback:
    """The command gets a `source`."""

    @click.argument("data", nargs=-1)
    @config_option(required=False)
    @click.option("--label", metavar="FIELD", help="In place of -c: infer it, as `init` would.")
    @filter_option
    @id_option
    @click.option("--from-topic", is_flag=True, help="In place of DATA: the config's topic.")
    @range_options
    @file_options
    @functools.wraps(command)
    def with_source(
        data: tuple[str, ...],
        config_path: Path | None,
        label: str | None,
        filter_: str | None,
        id_: str | None,
        from_topic: bool,
        since: int | datetime | None,
        until: int | datetime | None,
        file_flags: dict[str, Any],
        **values: Any,
    ) -> None:
        from msgspec.structs import replace

        if from_topic == bool(data) or (from_topic and not config_path):
            raise click.UsageError("Give either DATA, or -c FILE with --from-topic.")
        if (since, until) != (None, None) and not from_topic:
            raise click.UsageError("--since and --until need --from-topic.")
        bounds = (since, until) if from_topic else None
        if label and not config_path:
            config = _inferred_config(
                data, files_table(None, file_flags), label, filter_, id_, values["solver"]
            )
        elif label or not config_path:
            raise click.UsageError("Give either -c FILE or --label FIELD.")
        elif filter_ or id_:
            raise click.UsageError("--filter and --id need --label; a config has them in [label].")
        else:
            config = read_config(config_path)
            config = replace(config, files=files_table(config, file_flags))
        command(source=TrainingInput(config, config_path, data, bounds), **values)

    return with_source
