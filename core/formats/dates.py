"""Dates and times as spreadsheets and people spell them."""

import datetime
import functools
import re
from typing import NamedTuple

ISO_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d(?::?\d\d)?)?)?", re.ASCII
)

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_ANY_YEAR = r"(?P<year>(?:1[6-9]|2[01])?\d\d)"
_DAY_FORMS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark){_YEAR}",
        r"(?P<first>\d\d?)/(?P<second>\d\d?)/(?P<year>\d\d)",
        rf"{_YEAR}(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"{_WEEKDAY}{_DAY}\.?[- /](?P<month>[a-z]+)[.,]?[- /]{_ANY_YEAR}",
        rf"{_WEEKDAY}(?P<month>[a-z]+)\.? {_DAY},? {_YEAR}",
    )
]
_CLOCK = re.compile(
    r"(?:,? +|t)(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?[ \u202f]?([ap]m)?"
    r" ?(z|utc|gmt)?(?:([-+]\d\d):?(\d\d)?)?$",
    re.ASCII,
)


class LocalDate(NamedTuple):
    dmy: str | None  # the ISO date if the day comes first, and that is a real day
    mdy: str | None
    dotted: bool
    clock: str = ""

    def readings(self) -> dict[str, str]:
        """The ISO text under each order of day and month that makes sense."""
        days = {"dmy": self.dmy, "mdy": self.mdy}
        return {order: day + self.clock for order, day in days.items() if day}


def parse_local_date(text: str) -> LocalDate | None:
    """Read a date, with or without a time of day.

    >>> parse_local_date("1/31/2024 2:05 PM").readings()
    {'mdy': '2024-01-31T14:05:00'}
    >>> parse_local_date("01/02/2024").readings()
    {'dmy': '2024-02-01', 'mdy': '2024-01-02'}
    """
    if len(text) > 80:
        return None
    text = text.strip().lower()
    clock = _CLOCK.search(text)
    if clock is None:
        return _parse_day(text)
    date = _parse_day(text[: clock.start()])
    hours, minutes, seconds, fraction, half, utc, zone_hours, zone_minutes = clock.groups()
    if date is None or int(hours) > (12 if half else 23):
        return None
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    zone = f"{zone_hours}:{zone_minutes or '00'}" if zone_hours else "Z" if utc else ""
    second = (seconds or "00") + (f".{fraction}" if fraction else "")
    return date._replace(clock=f"T{hour:02}:{minutes}:{second}{zone}")


@functools.lru_cache(maxsize=4096)
def _parse_day(text: str) -> LocalDate | None:
    match = next(filter(None, (form.fullmatch(text) for form in _DAY_FORMS)), None)
    if match is None:
        return None
    parts = match.groupdict()
    year = int(parts["year"])
    if year < 100:
        year += 2000 if year < 69 else 1900  # as POSIX reads %y
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        dotted = parts.get("mark") == "."
        return LocalDate(_iso_day(year, second, first), _iso_day(year, first, second), dotted)
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"], 0)
    day = _iso_day(year, month, int(parts["day"]))
    return LocalDate(day, day, dotted=False)


def _iso_day(year: int, month: int, day: int) -> str | None:
    try:
        return datetime.date(year, month, day).isoformat()
    except ValueError:
        return None
