"""The text of a status."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streamgrad.cli.display.output import number, table
from streamgrad.errors import listed


def status_text(status: dict[str, Any]) -> str:
    rows = [(name, number(status[name])) for name in ("learned", "rejected")]
    rows += [(f"  {reason}", number(count)) for reason, count in status.get("rejects", {}).items()]
    rows += [(name, number(status[name])) for name in ("skipped", "lost") if status[name]]
    if status["lag_by_partition"]:
        rows += [("lag", number(status["lag"])), ("version", number(status["version"]))]
    if status["loss"] is not None:
        rows += [
            (f"served {status['loss_name']}, recent", number(status["served_loss"])),
            ("  a constant's", number(status["recent_baseline_loss"])),
            ("  all events", number(status["progressive_served_loss"])),
            ("before each update, last 1,000", number(status["short_loss"])),
            ("  last 5,000", number(status["loss"])),
            ("  all events", number(status["progressive_loss"])),
        ]
    return "\n".join(
        filter(None, [table(rows), status["advice"], *_notes(status), held_text(status)])
    )


def _notes(status: dict[str, Any]) -> Iterator[str]:
    if status["rejected"] > status["learned"] > 0:
        yield "Most events were rejected, so the model knows only the rest."
    if origin := status.get("origin"):
        yield f'Since a promotion or its undoing, the features and settings are from "{origin}".'
    if status.get("is_split_by_label"):
        yield "The partitions differ much in their labels, so one worker reads them all."
    if crowded := status.get("keys_crowded_out"):
        yield f"The windows forgot {crowded:,} keys for lack of room; raise model.window_keys."
    if field := status.get("sorted_by"):
        yield table(
            [[f'The rows are sorted by "{field}", so they were learned in a random order.']]
        )
    for key, meaning in (
        ("vanished_fields", "The latest events lack what nearly all before had"),
        ("empty_fields", "Seldom or never has a value"),
    ):
        if fields := status.get(key):
            yield table([[f"{meaning}: {listed(fields)}."]])


def held_text(status: dict[str, Any]) -> str:
    """Only a pipeline, which has partitions, has servers to hold."""
    return (status.get("held_advice") or "") if status["lag_by_partition"] else ""
