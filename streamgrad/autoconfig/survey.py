"""A sample of nested events turned on its side: the values found at each place."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import chain
from random import Random
from typing import Any, Literal

from streamgrad.errors import DataError
from streamgrad.events.values.vocabulary import MISSING_WORDS, NO_NUMBER_WORDS

MAX_DEPTH = 32
MAX_KEYS_OF_SPARSE_RECORD = 64
VALUES_EXAMINED = 400

NUMBER = re.compile(r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?\s*", re.ASCII)


def _spellings(words: Sequence[str]) -> set[str]:
    return {
        space + spelling
        for word in words
        for spelling in (
            word,
            word.upper(),
            word.title(),
            re.sub(r"^na([nt])$", lambda m: f"Na{m[1].upper()}", word),
        )
        for space in ("", " ")
    }


_SPELLINGS_OF_MISSING = _spellings(["", *MISSING_WORDS])
_SPELLINGS_OF_NO_NUMBER = sorted(_spellings(NO_NUMBER_WORDS))


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in ("", *MISSING_WORDS)
    return value is None or value != value


def as_number(value: Any) -> float | None:
    """The finite number that a value is or spells. Truth values are not numbers here."""
    if isinstance(value, str):
        if not NUMBER.fullmatch(value):
            return None
    elif isinstance(value, timedelta):
        return value.total_seconds()
    elif isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


@dataclass
class Node:
    """One place in the events. `values[i]` is a scalar or None, found in event `rows[i]`."""

    rows: Sequence[int]
    values: Sequence[Any]
    fields: dict[str, "Node"] | None = None  # where there were records
    entries: "Node | None" = None  # where there were maps
    items: "Node | None" = None  # where there were lists
    types: set[type] = field(default_factory=set)

    @cached_property
    def counts(self) -> Counter[Any]:
        """How often each value occurs, the usual spellings of a missing one aside."""
        counts = self._all_counts.copy()
        for spelling in (None, *_SPELLINGS_OF_MISSING):
            counts.pop(spelling, None)
        return counts

    @cached_property
    def no_number_words(self) -> list[str]:
        """Those that occur, such as "NA" or "?", as they are spelled here."""
        found = filter(self._all_counts.__contains__, _SPELLINGS_OF_NO_NUMBER)
        return list(dict.fromkeys(map(str.strip, found)))

    @property
    def has_blanks(self) -> bool:
        return not self._all_counts.keys().isdisjoint([None, "", " "])

    @cached_property
    def _all_counts(self) -> Counter[Any]:
        return Counter(self.values)

    @cached_property
    def examples(self) -> list[Any]:
        """Values from all through the sample, in order, none of them missing."""
        present = list(filter(self.counts.__contains__, self.values))
        # At random, since a fixed stride can fall in with a rhythm of the rows.
        places = Random(0).sample(range(len(present)), min(len(present), VALUES_EXAMINED))
        spread = map(present.__getitem__, sorted(places))
        return [value for value in spread if not is_missing(value)]


@dataclass(frozen=True)
class Leaf:
    """What a config can name: a scalar, or a list or map of them."""

    path: str
    node: Node
    collection: Literal["list", "map"] | None = None
    repeated: bool = False  # an event may hold several values


def survey(events: Sequence[Mapping[str, Any]]) -> dict[str, Node]:
    if not events:
        raise DataError("there are no events to infer from")
    return _fields(range(len(events)), events, depth=0)


def leaves(fields: Mapping[str, Node], prefix: str = "", repeated: bool = False) -> Iterator[Leaf]:
    for name, node in fields.items():
        listed = False
        while node.items is not None:
            node, listed = node.items, True
        if node.entries is not None:
            yield Leaf(prefix + name, node.entries, "map", repeated=True)
        elif node.fields:
            yield from leaves(node.fields, f"{prefix}{name}.", repeated or listed)
        else:
            yield Leaf(prefix + name, node, "list" if listed else None, repeated or listed)


def _fields(
    rows: Sequence[int], records: Sequence[Mapping[Any, Any]], depth: int
) -> dict[str, Node]:
    names = dict.fromkeys(chain.from_iterable(records))
    found: dict[Any, tuple[Any, list[Any]]]
    if _is_sparse(records, len(names)):
        found = {name: ([], []) for name in names}
        for row, record in zip(rows, records, strict=True):
            for name, value in record.items():
                found[name][0].append(row)
                found[name][1].append(value)
    else:
        found = {name: (rows, [record.get(name) for record in records]) for name in names}
    return {str(name): _node(*found[name], depth + 1) for name in names if _can_be_named(name)}


def _node(rows: Sequence[int], values: Sequence[Any], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise DataError(f"an event is nested more than {MAX_DEPTH} levels deep")
    types = set(map(type, values)) - {type(None)}
    mappings = {kind for kind in types if issubclass(kind, Mapping)}
    lists = {kind for kind in types if issubclass(kind, list | tuple)}
    node = Node(rows, values, types=types - mappings - lists)
    if not mappings and not lists:
        return node

    node.values = [value if type(value) in node.types else None for value in values]
    placed = list(zip(rows, values, strict=True))
    if lists:
        items = [(row, item) for row, value in placed if type(value) in lists for item in value]
        node.items = _node([row for row, _ in items], [item for _, item in items], depth + 1)
    if mappings:
        owners = [row for row, value in placed if type(value) in mappings]
        records = [value for value in values if type(value) in mappings]
        if _keys_are_data(records):
            entry_rows = [row for row, held in zip(owners, records, strict=True) for _ in held]
            entries = [entry for held in records for entry in held.values()]
            node.entries = _node(entry_rows, entries, depth + 1)
        else:
            node.fields = _fields(owners, records, depth)
    return node


def _is_sparse(records: Sequence[Mapping[Any, Any]], key_count: int) -> bool:
    return 4 * sum(map(len, records)) < key_count * len(records)


def _keys_are_data(records: Sequence[Mapping[Any, Any]]) -> bool:
    """Tell a map from a record: its keys are numbers, or many and each seldom there."""
    keys = set(chain.from_iterable(records))
    if len(keys) > MAX_KEYS_OF_SPARSE_RECORD and _is_sparse(records, len(keys)):
        return True
    varying = any(len(record) < len(keys) for record in records)
    return not keys or (varying and all(str(key).isdigit() for key in keys))


def _can_be_named(name: Any) -> bool:
    """A config cannot hold an empty name, nor the lone surrogates that JSON allows."""
    return name != "" and not re.search("[\ud800-\udfff]", str(name))
