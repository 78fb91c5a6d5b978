"""Where each field's weights lie, compiled from a spec into tables for the featurizing kernel.

The intercept is weight 0. Each number has a term of its own next, then each numeric field has its
knots, and the hashed weights follow. A *group* is a set of weights that share a learning rate.
"""

import math
from typing import NamedTuple

import numpy as np

from streamgrad.config import LabelValue
from streamgrad.errors import ConfigError
from streamgrad.events.reasons import MAX_FEATURES
from streamgrad.events.text import hash_text
from streamgrad.events.values.categories import category_of
from streamgrad.events.values.readings import Readings
from streamgrad.features.numbers import KNOTS, LINEAR_REACH
from streamgrad.features.spec import Spec
from streamgrad.features.words import character_table
from streamgrad.jit import Array

# A field's roles, as bits.
CATEGORY, NUMBER, WORDS, CLOCK, LABEL, WEIGHT, EXPOSURE = 1, 2, 4, 8, 16, 32, 64
TIME_PARTS = ("hour", "weekday", "date", "date and hour")
UNUSED = -1

# A role's group is UNUSED where the field is read only for a cross or an overlap. Its list is
# where its tokens are kept for those.
FIELD = np.dtype(
    [("seed", "i8")]
    + [(name, "i4") for name in ("roles", "number")]
    + [
        (f"{role}_{part}", "i4")
        for role in ("category", "words", "clock")
        for part in ("group", "list")
    ]
)
NUMBER_ROW = np.dtype([(name, "i4") for name in ("field", "group", "list", "first_knot")])
COMBINATION = np.dtype([("seed", "i8"), ("group", "i4"), ("size", "i4"), ("lists", "i4", (4,))])
TOKEN = np.dtype([("hash", "i8"), ("value", "f8"), ("next", "i8")])


class Tables(NamedTuple):
    readings: Readings
    fields: Array
    numbers: Array
    crosses: Array
    overlaps: Array
    positives: Array
    negatives: Array
    characters: Array
    first_hashed: int
    bits: int
    ngrams: int
    label_field: int
    linear_count: int  # the `linear` numbers come first
    linear_reach: float
    fine_values: bool
    is_binary: bool
    has_classes: bool
    is_count: bool
    negative_weight: float


class Scratch(NamedTuple):
    """Room for one event's work."""

    tokens: Array
    lists: Array  # the first token and the count of each list
    repeats: Array  # how many values each number has had
    terms: Array  # of each number,
    positions: Array  # and its place among the knots, or -1
    hashes: Array  # of a stretch of a text
    words: Array
    seen: Array
    context: Array  # see `context.py`


def table_size(spec: Spec) -> int:
    return 1 + len(spec.numbers) + KNOTS * len(spec.features.numeric) + (1 << spec.bits)


class Layout:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        features = spec.features
        self.group_names: list[tuple[str, tuple[str, ...]]] = [("intercept", ())]
        self._fields = {name: number for number, name in enumerate(spec.fields)}
        self._lists: dict[tuple[str, str], int] = {}
        self.first_hashed = table_size(spec) - (1 << spec.bits)
        crosses = [
            self._combination("cross", names, [self.crossed_as(name) for name in names])
            for names in features.crosses
        ]
        overlaps = [
            self._combination("overlap", names, ["words"] * 2) for names in features.overlaps
        ]
        numbers = [self._number_row(row, name) for row, name in enumerate(spec.numbers)]
        fields = self._field_table()
        reads_words = bool((fields["roles"] & WORDS).any())
        readings, label = spec.readings(), self._fields[spec.label.field]
        self.tables = Tables(
            readings=readings,
            fields=fields,
            numbers=np.array(numbers, NUMBER_ROW),
            crosses=np.array(crosses, COMBINATION),
            overlaps=np.array(overlaps, COMBINATION),
            positives=label_hashes(readings, label, spec.label.positive),
            negatives=label_hashes(readings, label, spec.label.negative),
            characters=character_table() if reads_words else np.zeros(0, np.int32),
            first_hashed=self.first_hashed,
            bits=spec.bits,
            ngrams=features.ngrams,
            label_field=label,
            linear_count=len(features.linear),
            linear_reach=LINEAR_REACH if spec.scaling else math.inf,
            fine_values=spec.fine_values,
            is_binary=spec.is_binary,
            has_classes=spec.has_classes,
            is_count=spec.label_kind == "count",
            negative_weight=1 / spec.label.negatives_kept,
        )

    def new_scratch(self) -> Scratch:
        return Scratch(
            tokens=np.empty(MAX_FEATURES + 8 + len(self._spec.numbers), TOKEN),
            lists=np.empty((len(self._lists), 2), np.int64),
            repeats=np.empty(len(self._spec.numbers), np.int64),
            terms=np.empty(len(self._spec.numbers)),
            positions=np.empty(len(self._spec.numbers)),
            hashes=np.empty(256, np.int64),
            words=np.empty(MAX_FEATURES, np.int64),
            seen=np.empty(2 << MAX_FEATURES.bit_length(), np.int64),
            context=np.zeros(6 + 2 * (len(self._spec.numbers) + len(self._lists))),
        )

    def _group(self, fields: tuple[str, ...], *kinds: str) -> int:
        self.group_names += [(kind, fields) for kind in kinds]
        return len(self.group_names) - len(kinds)

    def crossed_as(self, name: str) -> str:
        features = self._spec.features
        listed = {
            "category": features.categorical,
            "number": self._spec.numbers,
            "words": features.text,
            "clock": features.time,
        }
        return next((role for role, names in listed.items() if name in names), "category")

    def _combination(
        self, kind: str, names: tuple[str, ...], roles: list[str]
    ) -> tuple[object, ...]:
        lists = [
            self._lists.setdefault(token_list, len(self._lists))
            for token_list in zip(names, roles, strict=True)
        ]
        seed = hash_text("\0".join([kind, *names]))
        return seed, self._group(names, kind), len(lists), [*lists, 0, 0][:4]

    def _number_row(self, row: int, name: str) -> tuple[int, int, int, int]:
        token_list = self._lists.get((name, "number"), UNUSED)
        rank = row - len(self._spec.features.linear)
        if rank < 0:
            return self._fields[name], self._group((name,), "linear"), token_list, UNUSED
        first_knot = 1 + len(self._spec.numbers) + KNOTS * rank
        kinds = ("numeric", "knots", "value")[: 2 + self._spec.fine_values]
        return self._fields[name], self._group((name,), *kinds), token_list, first_knot

    def _field_table(self) -> Array:
        spec, features = self._spec, self._spec.features
        rows_of_numbers = {name: row for row, name in enumerate(spec.numbers)}
        roles = (
            (CATEGORY, "category", set(features.categorical), ("categorical",)),
            (WORDS, "words", set(features.text), ("text",)),
            (CLOCK, "clock", set(features.time), TIME_PARTS),
        )
        table = np.zeros(len(spec.fields), FIELD)
        for field, name in zip(table, spec.fields, strict=True):
            field["seed"], field["number"] = hash_text(name), rows_of_numbers.get(name, UNUSED)
            field["roles"] = (
                NUMBER * (name in rows_of_numbers)
                + LABEL * (name == spec.label.field)
                + WEIGHT * (name == spec.label.weight)
                + EXPOSURE * (name == spec.label.exposure)
            )
            for bit, role, listed, kinds in roles:
                field[f"{role}_group"] = self._group((name,), *kinds) if name in listed else UNUSED
                field[f"{role}_list"] = self._lists.get((name, role), UNUSED)
                field["roles"] |= bit * (name in listed or (name, role) in self._lists)
        return table


def label_hashes(
    readings: Readings, field: int, values: LabelValue | tuple[LabelValue, ...]
) -> Array:
    named = values if isinstance(values, tuple) else (values,)
    hashes = [category_of(readings, field, value) for value in named]
    if None in hashes:
        raise ConfigError(
            f'[label] names "{named[hashes.index(None)]}", which counts as missing; '
            "list the label's own words for that, or none, under [features.missing]"
        )
    return np.array(hashes, np.int64)
