"""What a server logs of its windows, so that workers learn from the values that it scored by."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Raw

from streamgrad.config.join import SEEN_FIELD, WINDOWS_FIELD
from streamgrad.jit import Array
from streamgrad.serving.requests import merged

_SEEN = msgspec.json.encode({SEEN_FIELD: 1})


class SeenWindows(NamedTuple):
    keys: list[str]
    values: Array  # a row for each event

    def of(self, events: list[int]) -> "SeenWindows":
        return SeenWindows(self.keys, self.values[events])

    def added_to(self, events: Sequence[Raw]) -> list[Raw]:
        """A missing value is written as empty text, since null would look as if none was logged."""
        rows = ([v if math.isfinite(v) else "" for v in row] for row in self.values.tolist())
        logged = ({WINDOWS_FIELD: dict(zip(self.keys, row, strict=True))} for row in rows)
        return list(map(merged, map(msgspec.json.encode, logged), events))


def as_sighting(event: Raw) -> Raw:
    """The event, to be counted in the windows at once."""
    return merged(event, _SEEN)
