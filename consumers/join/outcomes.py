"""The outcomes that a join holds: only what a label needs of each, in compact columns."""

import math
from array import array
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

NOT_JSON = (ValueError, RecursionError, msgspec.DecodeError)
NO_POSITION = NO_ITEM = 0
_NONE = -1
_LARGEST_VALUE = 1e100


class Outcome(NamedTuple):
    delay_ms: int
    position: int
    item: int  # a hash
    value: float  # or NaN


def field_of(record: Any, path: str) -> Any:
    """
    >>> field_of({"item": {"id": 7}}, "item.id"), field_of([], "item")
    (7, None)
    """
    try:
        for name in [path] if path in record else path.split("."):
            record = record[name]
    except (KeyError, TypeError):
        return None
    return record


def parsed(record: bytes | None) -> Any:
    try:
        return msgspec.json.decode(record or b"")
    except NOT_JSON:
        return None


def item_hash(value: Any) -> int:
    """Such that 7, 7.0 and "7" are one."""
    text = str(int(value) if type(value) is float and value.is_integer() else value)
    return NO_ITEM if value in (None, "") else xxh3_64_intdigest(text.encode(errors="replace")) | 1


def _as_number(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
    return number if abs(number) < _LARGEST_VALUE else math.nan


class HeldOutcomes:
    """A queue, in which the outcomes of one key can be found."""

    def __init__(self, item_field: str | None) -> None:
        self._item_field = item_field
        self.offsets, self.times, self._earlier = array("q"), array("q"), array("q")
        self._keys, self._items = array("Q"), array("Q")
        self._positions, self._values, self._used = array("i"), array("d"), array("b")
        self._latest: dict[int, int] = {}  # by a key's hash: the number of its last outcome
        self._dropped = 0  # from the columns
        self.first = 0  # the place of the oldest that is held

    def __len__(self) -> int:
        return len(self.offsets) - self.first

    def add(self, offset: int, time_ms: int, key: bytes | None, record: bytes | None) -> None:
        fields, name = parsed(record), xxh3_64_intdigest(key or b"")
        fields = fields if type(fields) is dict else {}
        position = _as_number(fields["position"]) if "position" in fields else math.nan
        self._earlier.append(self._latest.get(name, _NONE))
        self._latest[name] = self._dropped + len(self.offsets)
        self.offsets.append(offset)
        self.times.append(time_ms)
        self._keys.append(name)
        self._items.append(
            item_hash(field_of(fields, self._item_field)) if self._item_field else NO_ITEM
        )
        self._positions.append(
            int(position) if 0 < position < 1e9 and position.is_integer() else NO_POSITION
        )
        self._values.append(_as_number(fields["value"]) if "value" in fields else math.nan)
        self._used.append(False)

    def match(self, key: bytes, time_ms: int, before_ms: int, after_ms: int) -> list[Outcome]:
        """Those of this key within the span around the time, in the order in which they came."""
        found, number = [], self._latest.get(xxh3_64_intdigest(key), _NONE)
        while (at := number - self._dropped) >= self.first:
            if -before_ms <= (delay_ms := self.times[at] - time_ms) <= after_ms:
                self._used[at] = True
                found.append(
                    Outcome(delay_ms, self._positions[at], self._items[at], self._values[at])
                )
            number = self._earlier[at]
        return found[::-1]

    def drop_first(self) -> bool:
        """Say whether a decision had it."""
        at, self.first = self.first, self.first + 1
        if self._latest[self._keys[at]] == self._dropped + at:
            del self._latest[self._keys[at]]
        was_used = bool(self._used[at])
        if self.first > 1000 and 4 * self.first > len(self.offsets):
            for column in (self.offsets, self.times, self._earlier, self._keys, self._items):
                del column[: self.first]
            del self._positions[: self.first], self._values[: self.first], self._used[: self.first]
            self._dropped, self.first = self._dropped + self.first, 0
        return was_used
