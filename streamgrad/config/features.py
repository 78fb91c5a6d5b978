"""The [features] table."""

import json
from typing import Annotated, Literal

from msgspec import Meta, field

from streamgrad.config.section import (
    Names,
    Section,
)
from streamgrad.errors import near_match

MAX_FIELDS = 10_000
Markers = Annotated[tuple[str | int | float, ...], Meta(max_length=100)]
TimeFormat = Literal["dmy", "mdy", "s", "ms", "us", "ns", "days", "spreadsheet"]


class Features(Section, frozen=True, kw_only=True):
    numeric: Names = ()
    linear: Names = ()
    categorical: Names = ()
    text: Names = ()
    time: Names = ()
    crosses: tuple[Annotated[Names, Meta(min_length=2, max_length=4)], ...] = ()
    overlaps: tuple[tuple[str, str], ...] = ()
    ngrams: Annotated[int, Meta(ge=1, le=4)] = 1
    loose: Names = ()  # categories whose spelling does not matter
    truth_values: Names = ()  # categories in which t, yes and the like mean true
    missing: dict[str, Markers] = field(default_factory=dict)  # by field
    time_format: dict[str, TimeFormat] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for kind in ("numeric", "linear", "categorical", "text", "time", "crosses", "overlaps"):
            listed = getattr(self, kind)
            if len(set(listed)) < len(listed):
                twice = next(name for name in listed if listed.count(name) > 1)
                raise ValueError(f"{kind} lists {json.dumps(twice)} twice")
        if both := set(self.numeric) & set(self.linear):
            raise ValueError(f'"{min(both)}" is both numeric and linear; keep one')
        if not self.fields:
            raise ValueError("no field is listed; name at least one")
        if len(self.fields) + len(self.crosses) + len(self.overlaps) > MAX_FIELDS:
            raise ValueError(f"more than {MAX_FIELDS:,} fields and crosses are listed")

    def check_spellings(self, read: Names, computed_from: Names) -> None:
        """The keys that say how values are written must name fields that are `read`."""
        among = {"missing": read, "time_format": (*self.time, *computed_from)}
        for key in ("missing", "loose", "truth_values", "time_format"):
            known = among.get(key, (*self.fields, *computed_from))
            for name in sorted(set(getattr(self, key)) - set(known)):
                use = " as a time" * (key == "time_format")
                hint = near_match(name, known)
                raise ValueError(f'features.{key} names "{name}", which nothing reads{use}{hint}')

    @property
    def fields(self) -> Names:
        """Every field that a feature reads, once each."""
        combined = [name for names in self.crosses + self.overlaps for name in names]
        plain = self.numeric + self.linear + self.categorical + self.text + self.time
        return tuple(dict.fromkeys([*plain, *combined]))
