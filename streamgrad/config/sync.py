"""The [sync] table."""

from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta

from streamgrad.config.section import NonNegative, Positive, Section


class Sync(Section, frozen=True, kw_only=True):
    start: Any = "beginning"  # or "end", or a time, which TOML gives as text, a date or a datetime
    interval_s: Annotated[float, Meta(gt=0, le=60)] = 1.0
    warmup_s: Positive = 3.0
    alone_events: Annotated[int, Meta(ge=0)] = 500_000
    alone_rate: NonNegative = 2000.0
    guard: bool = True
    snapshot_s: Positive = 600.0
    snapshot_mb: Positive = 64.0
    snapshots_kept: Annotated[int, Meta(ge=3, le=100)] = 8
    rollback_s: Positive = 86_400.0

    def __post_init__(self) -> None:
        self.start_time_ms()

    def start_time_ms(self) -> int | None:
        """When a new model's events begin, if `start` is a time. One with no zone is in UTC."""
        if self.start in ("beginning", "end"):
            return None
        try:
            time = datetime.fromisoformat(str(self.start))
        except ValueError:
            raise ValueError(
                'start is "beginning", "end" or a time such as 2026-01-31T09:00:00Z'
            ) from None
        return max(int(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000), 0)
