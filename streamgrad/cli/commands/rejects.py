"""The `rejects` command."""

from __future__ import annotations

from collections import Counter, deque
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import number, show, table
from streamgrad.cli.options.common import (
    config_option,
    json_option,
    read_config,
)

if TYPE_CHECKING:
    from streamgrad.consumers.rejects import Rejects

_PAYLOAD_BYTES_SHOWN = 200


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
