"""The [join] table."""

from typing import Annotated

from msgspec import Meta

from streamgrad.config.section import Section, TopicName

POSITION_FIELD = "page_position"
LOGGED_FIELD = "_prediction"  # of an example: what the server predicted for it
PROBABILITY_FIELD = "_probability"  # the chance that it had of being chosen
OPTIONS_FIELD = "_options"  # what it was chosen from
WINDOWS_FIELD = "_windows"  # and what the windows then held
SEEN_FIELD = "_seen"  # marks an event that is only to be counted in the windows
OWN_FIELDS = (LOGGED_FIELD, PROBABILITY_FIELD, OPTIONS_FIELD, WINDOWS_FIELD)

_LONG_WINDOW_S = 86_400
_STAGES = 6


class Join(Section, frozen=True, kw_only=True):
    window_s: Annotated[float, Meta(gt=0, le=30 * 86_400)]
    grace_s: Annotated[float, Meta(gt=0, le=86_400)] = 5.0
    decisions: TopicName | None = None
    outcomes: TopicName | None = None
    group: TopicName | None = None
    early: bool | None = None
    max_outcomes: Annotated[int, Meta(ge=1000)] = 2_000_000
    item: str | None = None
    negatives_kept: Annotated[float, Meta(ge=1e-6, le=1)] = 1.0
    stop_on_mismatch: bool = True
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 8  # of the topics that have to be made

    @property
    def waits_ms(self) -> list[int]:
        """The ages at which a decision is looked at. Each is twice the one before."""
        is_early = self.window_s >= _LONG_WINDOW_S if self.early is None else self.early
        return [round(1000 * self.window_s / 2**n) for n in range(_STAGES if is_early else 1)][::-1]
