"""Commands that save events and publish them again: `record`, `replay` and `rejects`."""

from __future__ import annotations

from collections import Counter, deque
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.commands.simulate import published_text, rate_option
from streamgrad.cli.display.output import number, progress, show, table
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    range_options,
    read_config,
    refuse_to_overwrite,
)

if TYPE_CHECKING:
    from streamgrad.consumers.rejects import Rejects

_PAYLOAD_BYTES_SHOWN = 200


@click.command()
@config_option()
@click.option("-o", "--output", required=True, metavar="FILE", help="The recording to write.")
@range_options
@json_option
def record(
    config_path: Path,
    output: str,
    since: int | datetime | None,
    until: int | datetime | None,
    as_json: bool,
) -> None:
    """Save what the source topics hold now to an Avro container file."""
    refuse_to_overwrite([str(config_path)], output)
    config = read_config(config_path)
    from streamgrad.consumers import recorder

    with progress("Recording") as advance:
        recorded = recorder.record(config, output, since, until, advance)
    report = {"recorded": recorded, "file": output}
    show(report, as_json, lambda _: f"Recorded {recorded:,} events to {output}.")


@click.command()
@config_option()
@click.argument("path", metavar="FILE")
@click.option(
    "--partitions",
    type=click.IntRange(1, 10_000),
    help="Of the topic, if it is new.  [default: as recorded]",
)
@rate_option
@click.option(
    "--speed",
    type=click.FloatRange(1e-3),
    help="A multiple of the events' own pace; 1 is real time.",
)
@click.option("--new-timestamps", is_flag=True, help="Stamp events with the present time.")
@json_option
def replay(
    config_path: Path,
    path: str,
    partitions: int | None,
    rate: float | None,
    speed: float | None,
    new_timestamps: bool,
    as_json: bool,
) -> None:
    """Publish a recording, or a dump from `kcat -J`, to the source topic."""
    if rate and speed:
        raise click.UsageError("Give either --rate or --speed.")
    config = read_config(config_path)
    from streamgrad.producers import replay as replaying

    how = replaying.Replay(partitions, rate, speed, keeps_timestamps=not new_timestamps)
    with progress("Publishing") as advance:
        published = replaying.replay(config, path, how, advance)
    topic = ", ".join(config.require_source().topics)
    show({"published": published, "topic": topic}, as_json, published_text)


@click.command()
@config_option()
@click.option("--reason", help="List only the rejects with this reason.")
@click.option("--limit", type=click.IntRange(0), default=20, help="How many of the latest to list.")
@click.option("--all", "everything", is_flag=True, help="Also list those published again.")
@click.option("--republish", is_flag=True, help="Publish them to their source topics again, once.")
@json_option
def rejects(
    config_path: Path,
    reason: str | None,
    limit: int,
    everything: bool,
    republish: bool,
    as_json: bool,
) -> None:
    """List the events that were not learned, or publish them again after a fix."""
    if republish and (reason or everything):
        raise click.UsageError("--republish takes all that are waiting; drop --reason and --all.")
    config = read_config(config_path)
    from streamgrad.consumers.rejects import Rejects
    from streamgrad.events.reasons import REJECT_NAMES
    from streamgrad.kafka.cluster import Cluster
    from streamgrad.producers.republish import Republisher

    if reason not in (None, *REJECT_NAMES):
        raise click.UsageError(f"--reason is one of {', '.join(REJECT_NAMES)}.")
    cluster = Cluster(config.kafka_properties())
    stored = Rejects(config, cluster)
    if not republish:
        show(_listing(stored, everything, reason, limit), as_json, _listing_text)
        return
    republisher = Republisher(config, cluster)
    for batch in stored.waiting():
        rejected = [listed.reject for listed in batch]
        republisher.publish(rejected, stored.originals(rejected))
        stored.mark_republished(batch)  # only now, so that a crash loses none
    show(republisher.counts, as_json, _republished_text)


def _listing(stored: Rejects, everything: bool, reason: str | None, limit: int) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    latest: deque[Any] = deque(maxlen=limit)
    for batch in stored.waiting(everything):
        chosen = [listed.reject for listed in batch if reason in (None, listed.reject.reason)]
        counts.update(reject.reason for reject in chosen)
        latest += chosen
    names = ("topic", "partition", "offset", "reason", "message")
    listed = [
        {name: getattr(reject, name) for name in names}
        | {"payload": reject.payload[:_PAYLOAD_BYTES_SHOWN].decode(errors="backslashreplace")}
        for reject in latest
    ]
    return {"total": counts.total(), "reasons": dict(counts.most_common()), "rejects": listed}


def _listing_text(report: dict[str, Any]) -> str:
    if not report["total"]:
        return "No rejects."
    lines = [
        table([[line]])
        for reject in report["rejects"]
        for line in (
            "{topic}[{partition}] offset {offset}: {message}".format(**reject),
            f"    {reject['payload']}",
        )
    ]
    counts = table([(reason, number(count)) for reason, count in report["reasons"].items()])
    return "\n".join([*lines, "", counts]).lstrip("\n")


def _republished_text(counts: dict[str, Any]) -> str:
    lines = {
        "without_key": "{:,} had left the source topic, so they lack their keys and headers.",
        "left": "{:,} were left out: too large to have been stored, or not of a source topic.",
    }
    notes = [line.format(counts[name]) for name, line in lines.items() if counts[name]]
    return "\n".join([f"Published {counts['republished']:,} rejected events again.", *notes])


COMMANDS = (record, replay, rejects)
