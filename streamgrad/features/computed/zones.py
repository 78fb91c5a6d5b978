"""Time zones as tables that kernels can search."""

from bisect import bisect_left
from datetime import datetime
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

from streamgrad.jit import Array, inlined

_WEEK_S, _YEAR_2100_S = 7 * 86_400, 4_102_444_800


@cache
def zone_changes(name: str) -> list[tuple[int, int]]:
    """Each second from 1970 to 2100 at which the offset from UTC changes, with the new offset."""
    zone = ZoneInfo(name)

    def offset(second: int) -> int:
        found = datetime.fromtimestamp(second, zone).utcoffset()
        return int(found.total_seconds()) if found else 0

    changes = [(0, offset(0))]
    for start, stop in pairwise(range(0, _YEAR_2100_S, _WEEK_S)):
        if (new := offset(stop)) != changes[-1][1]:
            passed = bisect_left(range(start, stop), True, key=lambda at: offset(at) == new)
            changes.append((start + passed, new))
    return changes


@inlined
def local_seconds(changes: Array, first: int, stop: int, seconds: float) -> float:
    """By the rows of `changes` from `first` up to `stop`."""
    while stop - first > 1:
        middle = (first + stop) // 2
        first, stop = (middle, stop) if changes[middle, 0] <= seconds else (first, middle)
    return seconds + changes[first, 1]  # type: ignore[no-any-return]
