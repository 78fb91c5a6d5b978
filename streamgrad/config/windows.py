"""An entry of the [windows] table."""

import re
from typing import Annotated

from msgspec import Meta

from streamgrad.config.delay import SECONDS_A_UNIT
from streamgrad.config.section import Names, Section

MAX_KEY_FIELDS = 4
_SHORTEST_S, _LONGEST_S = 0.1, 3660 * 86_400


class Window(Section, frozen=True, kw_only=True, omit_defaults=True):
    """Of the earlier events with the same key: their count, unless another measure is named."""

    by: str | Annotated[Names, Meta(min_length=1, max_length=MAX_KEY_FIELDS)]
    over: str | None = None
    sum: str | None = None
    mean: str | None = None
    since_last: bool = False

    def __post_init__(self) -> None:
        if self.since_last and (self.over, self.sum, self.mean) != (None, None, None):
            raise ValueError("since_last takes no over, sum or mean")
        if None not in (self.sum, self.mean):
            raise ValueError("give either sum or mean")
        if not (self.since_last or _SHORTEST_S <= self.seconds <= _LONGEST_S):
            raise ValueError('give a span from "100ms" to "3660d", such as over = "1h"')

    @property
    def keys(self) -> Names:
        return (self.by,) if isinstance(self.by, str) else tuple(sorted(set(self.by)))

    @property
    def of(self) -> str | None:
        """The field that is added up."""
        return self.mean if self.sum is None else self.sum

    @property
    def seconds(self) -> float:
        found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) ?(ms|[smhdw])", self.over or "")
        return float(found[1]) * SECONDS_A_UNIT[found[2]] if found else 0.0
