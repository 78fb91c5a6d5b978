"""The [join] table."""

from typing import Annotated

from msgspec import Meta

from streamgrad.config.section import Section, TopicName

POSITION_FIELD = "page_position"
LOGGED_FIELD = "_prediction"  # of an example: what the server predicted for it
WINDOWS_FIELD = "_windows"  # and what the windows then held
SEEN_FIELD = "_seen"  # marks an event that is only to be counted in the windows


class Join(Section, frozen=True, kw_only=True):
    window_s: Annotated[float, Meta(gt=0, le=30 * 86_400)]
    grace_s: Annotated[float, Meta(gt=0, le=86_400)] = 5.0
    decisions: TopicName | None = None
    outcomes: TopicName | None = None
    item: str | None = None
    negatives_kept: Annotated[float, Meta(ge=1e-6, le=1)] = 1.0
    stop_on_mismatch: bool = True
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 8  # of the topics that have to be made
