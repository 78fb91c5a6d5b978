"""The [sync] table."""

from typing import Annotated

from msgspec import Meta

from streamgrad.config.section import Positive, Section


class Sync(Section, frozen=True, kw_only=True):
    interval_s: Annotated[float, Meta(gt=0, le=60)] = 1.0
    warmup_s: Positive = 3.0
    snapshot_s: Positive = 600.0
    snapshots_kept: Annotated[int, Meta(ge=2, le=1000)] = 3
