"""The `export` command."""

from __future__ import annotations

import logging
from contextlib import closing
from pathlib import Path

import click

from streamgrad.cli.display.output import number
from streamgrad.cli.options.common import (
    config_option,
    names_option,
    output_option,
    read_config,
    refuse_to_overwrite,
)
from streamgrad.errors import StreamgradError, Unavailable

log = logging.getLogger(__name__)


@click.command()
@config_option()
@output_option
@click.option(
    "--version", help="One that `rollback` lists, or its names for one.  [default: the served one]"
)
@names_option
def export(config_path: Path, output: str, version: str | None, feature_names: bool) -> None:
    """Write the pipeline's model to a file."""
    refuse_to_overwrite([str(config_path)], output)
    config = read_config(config_path)
    from streamgrad.consumers.reader import PipelineReader
    from streamgrad.consumers.rollback import version_named
    from streamgrad.consumers.samples import latest_events
    from streamgrad.features.featurize import Featurizer
    from streamgrad.model.file import save_state
    from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest

    with closing(PipelineReader(config)) as reader:
        if version is None:
            model = reader.served_model()
        else:
            model = reader.kept_model(version_named(reader.require_model().head, version))
        if feature_names:
            featurizer = Featurizer(model.spec)
            try:
                events = latest_events(config, reader.cluster, model, NAMING_EVENTS)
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
