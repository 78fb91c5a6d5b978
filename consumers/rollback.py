"""Lists a pipeline's kept versions, and has one restored."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

from streamgrad.config import Config
from streamgrad.consumers.requesting import carry_out
from streamgrad.errors import ModelError
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.records import Head
from streamgrad.protocol.rollback import RollbackRequest, restorable_versions


def list_versions(head: Head) -> dict[str, Any]:
    known = {kept.version: (kept.time_ms, kept.learned) for kept in head.snapshots}
    known[head.version] = head.time_ms, head.total("learned")
    notes = {kept.version: "suspect" for kept in head.snapshots if kept.suspect}
    notes[head.guard.trusted_version] = "good"
    if head.replaced_version is not None:
        notes[head.replaced_version] = "previous"
    versions = []
    for version in sorted(restorable_versions(head)):
        time_ms, learned = known.get(version, (None, None))
        when = time_ms and f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S}"
        versions.append(
            {"version": version, "time": when, "learned": learned, "note": notes.get(version, "")}
        )
    return {"version": head.version, "held_reason": head.held_reason, "versions": versions}


def version_named(head: Head, target: str) -> int | None:
    """None stands for the latest."""
    named = {"good": head.guard.trusted_version, "previous": head.replaced_version, "latest": None}
    if target == "previous" and head.replaced_version is None:
        raise ModelError("there is no promotion to undo; `rollback` lists the kept versions")
    if target not in named and not (target.isascii() and target.isdecimal()):
        raise ModelError(
            'give a version, "good", "previous" or "latest"; `rollback` lists the versions'
        )
    return named[target] if target in named else int(target)


def roll_back(config: Config, cluster: Cluster, head: Head, target: str) -> Head:
    """Give the head after the rollback."""
    return carry_out(config, cluster, partial(RollbackRequest, version_named(head, target)))
