"""The `init` command."""

import re
from pathlib import Path
from typing import Any, Literal

import click

from streamgrad.cli.options.common import (
    DEFAULT_BOOTSTRAP,
    file_options,
    files_table,
    filter_option,
    id_option,
)


def _settings(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write KEY=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


@click.command()
@click.argument("data", nargs=-1)
@click.option(
    "--label", required=True, metavar="FIELD", help="The field to predict, or 'FIELD > NUMBER'."
)
@filter_option
@id_option
@click.option("--name", help="Of the pipeline.  [default: the file's or the topic's]")
@click.option("--bootstrap", default=DEFAULT_BOOTSTRAP, metavar="HOST:PORT", help="The broker.")
@click.option("--topic", "topics", multiple=True, help="In place of DATA: sample this topic.")
@click.option(
    "--schema",
    metavar="FILE",
    help="Of a topic with no registry: Avro's .avsc, or a Protobuf descriptor set.",
)
@click.option("--message", metavar="NAME", help="The events' type, if that set has several.")
@click.option("--registry", metavar="URL", help="The schema registry.")
@click.option(
    "-X", "kafka", multiple=True, metavar="KEY=VALUE", callback=_settings, help="For [kafka]."
)
@click.option(
    "-R",
    "registry_settings",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_settings,
    help="For [source.registry].",
)
@click.option(
    "--format",
    "format_",
    type=click.Choice(["avro", "json"]),
    default="avro",
    help="In which to publish DATA.",
)
@file_options
def init(
    data: tuple[str, ...],
    label: str,
    filter_: str | None,
    id_: str | None,
    name: str | None,
    bootstrap: str,
    topics: tuple[str, ...],
    schema: str | None,
    message: str | None,
    registry: str | None,
    kafka: dict[str, str],
    registry_settings: dict[str, str],
    format_: Literal["avro", "json"],
    file_flags: dict[str, Any],
) -> None:
    """Print a config that suits DATA, or a topic."""
    if bool(data) == bool(topics):
        raise click.UsageError("Give either DATA or --topic TOPIC.")
    if (schema and not topics) or (message and not schema) or (registry_settings and not registry):
        raise click.UsageError(
            "--message needs --schema, which needs --topic; and -R needs --registry."
        )
    from streamgrad.autoconfig.avro_schema import infer_schema
    from streamgrad.autoconfig.config_text import config_text
    from streamgrad.autoconfig.infer import infer_config
    from streamgrad.autoconfig.proposals import with_proposals
    from streamgrad.config import Source
    from streamgrad.config.source import is_descriptor_set

    files, kafka = files_table(None, file_flags), {"bootstrap.servers": bootstrap} | kafka
    stem = topics[0] if topics else Path(data[0]).name.split(".")[0]
    name = name or "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9_]*", stem))[:200] or "events"
    is_protobuf = schema is not None and (bool(message) or is_descriptor_set(schema))
    source = Source(
        topic=topics if topics[1:] else topics[0] if topics else name,
        format="protobuf" if is_protobuf else "avro" if topics else format_,
        schema=str(Path(schema).absolute()) if schema and is_protobuf else schema,
        message=message,
        registry={"url": registry or "", **registry_settings} if registry_settings else registry,
    )
    if topics:
        from streamgrad.consumers.samples import sample_topics

        source, events, inline = sample_topics(name, kafka, source)
    else:
        from streamgrad.autoconfig.sampling import sample_events

        events = sample_events(data, files, label, filter_)
        inline = infer_schema(events, name) if format_ == "avro" else None
    inferred = infer_config(events, label, filter_, id_, files.date_order)
    inferred = with_proposals(inferred, events, windows=True)
    text = config_text(inferred, name=name, kafka=kafka, source=source, schema=inline, files=files)
    click.echo(text.rstrip())
