"""Compiles a Protobuf message's descriptor into the tables that the decoding kernel follows.

A *node* is a message at one place in the event. It has a step for each field that is read there.
"""

from typing import Any, NamedTuple

import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field

from streamgrad.codecs.protobuf import well_known
from streamgrad.codecs.protobuf.descriptors import Descriptor
from streamgrad.errors import ConfigError
from streamgrad.events.paths import NO_FIELD, FieldTree, Place
from streamgrad.events.text import hash_text
from streamgrad.jit import Array

MAX_STEPS = 200_000
NO_STEP = NO_SLOT = -1
DIRECT_NUMBERS = 2048  # fields with lower numbers are looked up, and others searched for

VARINT, EIGHT_BYTES, DELIMITED, GROUP_START, GROUP_END, FOUR_BYTES = range(6)  # wire types
# Numbers, which a list may pack:
INT64, INT32, UINT64, UINT32, SINT64, SINT32, SFIXED32, BOOL, DOUBLE, FLOAT = range(10)
ENUM = 10  # `size` rows from `to` have each symbol's number, and its text as `to` and `size`
# and the rest.
STRING, BYTES, TIMESTAMP, DURATION = range(11, 15)
MESSAGE = 15  # `to` is its node
MAP = 16  # `to` is the key's step. The value's follow: for any key, then for `size` named ones
SKIP = 17

# `slot` marks a field that may come only once; the members of a oneof share one.
STEP = np.dtype(
    [
        ("key", "i8"),
        ("name", "i8"),
        *((name, "i4") for name in ("number", "slot", "to", "size")),
        *((name, "i2") for name in ("field", "counter")),
        *((name, "u1") for name in ("op", "wire", "resets_key", "has_zero", "is_closed")),
    ],
    align=True,
)
NODE = np.dtype([(name, "i4") for name in ("first_step", "stop_step", "lookup", "lookup_size")])

_TYPES = {
    Field.TYPE_INT64: (INT64, VARINT),
    Field.TYPE_INT32: (INT32, VARINT),
    Field.TYPE_UINT64: (UINT64, VARINT),
    Field.TYPE_UINT32: (UINT32, VARINT),
    Field.TYPE_SINT64: (SINT64, VARINT),
    Field.TYPE_SINT32: (SINT32, VARINT),
    Field.TYPE_BOOL: (BOOL, VARINT),
    Field.TYPE_ENUM: (ENUM, VARINT),
    Field.TYPE_FIXED64: (UINT64, EIGHT_BYTES),
    Field.TYPE_SFIXED64: (INT64, EIGHT_BYTES),
    Field.TYPE_DOUBLE: (DOUBLE, EIGHT_BYTES),
    Field.TYPE_FIXED32: (UINT32, FOUR_BYTES),
    Field.TYPE_SFIXED32: (SFIXED32, FOUR_BYTES),
    Field.TYPE_FLOAT: (FLOAT, FOUR_BYTES),
    Field.TYPE_STRING: (STRING, DELIMITED),
    Field.TYPE_BYTES: (BYTES, DELIMITED),
    Field.TYPE_MESSAGE: (MESSAGE, DELIMITED),
    Field.TYPE_GROUP: (SKIP, GROUP_START),
}
_TIMES = {well_known.TIMESTAMP: TIMESTAMP, well_known.DURATION: DURATION}
Row = dict[str, int]


class Tables(NamedTuple):
    nodes: Array
    steps: Array
    lookup: Array  # by a node's start and a field's number: its step


class Found:
    def __init__(self, root: int) -> None:
        self.root = root
        self.fields_found: set[int] = set()
        self.names_seen: set[str] = set()


class Plan:
    """Grows with each message that is added. Enums add their names to `symbols`."""

    def __init__(self, tree: FieldTree) -> None:
        self.symbols = bytearray()
        self.slots = 1
        self._tree = tree
        self._steps: list[Row] = []
        self._nodes: list[tuple[int, int, int, int]] = []
        self._lookup: list[int] = []

    def add(self, message: Descriptor) -> Found:
        self._found = Found(len(self._nodes))
        self._numbers: dict[tuple[str, str | None, int], int] = {}
        self._waiting: list[tuple[Descriptor, Place]] = []
        self._node_of(message, self._tree.root(field.name for field in message.fields))
        for waiting in self._waiting:  # grows as nodes lead to others
            self._add_node(*waiting)
        return self._found

    def tables(self) -> Tables:
        blank = dict.fromkeys(STEP.names or (), 0) | {"slot": NO_SLOT, "counter": NO_FIELD}
        steps = np.array([tuple((blank | row).values()) for row in self._steps], STEP)
        return Tables(np.array(self._nodes, NODE), steps, np.array(self._lookup, np.int32))

    def _node_of(self, message: Descriptor, place: Place) -> int:
        key = message.full_name, place.path, place.field
        if key not in self._numbers:
            self._numbers[key] = self._found.root + len(self._waiting)
            self._waiting.append((message, place._replace(key=0)))
        return self._numbers[key]

    def _new_rows(self, count: int) -> int:
        if len(self._steps) + count > MAX_STEPS:
            raise ConfigError(f"the Protobuf schema needs more than {MAX_STEPS:,} steps to read")
        self._steps += ({} for _ in range(count))
        return len(self._steps) - count

    def _add_node(self, message: Descriptor, place: Place) -> None:
        is_see_through = message.full_name in well_known.WRAPPERS | well_known.AS_JSON
        read, slots = [], dict[str, int]()
        for field in message.fields:
            own = place if is_see_through else self._tree.step(place, field.name)
            if place.path is not None and not is_see_through:
                self._found.names_seen.add(f"{place.path}.{field.name}".lstrip("."))
            if own.is_read or field.containing_oneof:
                read.append((field, own))
        first = self._new_rows(len(read))
        size = max(
            (field.number + 1 for field, _ in read if field.number < DIRECT_NUMBERS), default=0
        )
        lookup = [NO_STEP] * size
        for at, (field, own) in enumerate(read, first):
            row = self._steps[at] = self._step(field, own, place)
            if field.number < size:
                lookup[field.number] = at
            if not field.is_repeated:
                row["slot"] = slots.setdefault(
                    (field.containing_oneof or field).full_name, len(slots)
                )
                row["has_zero"] = not field.has_presence and row["op"] != SKIP
            elif row["op"] != MAP:
                row["counter"] = self._tree.counter(own)
        self._nodes.append((first, first + len(read), len(self._lookup), size))
        self._lookup += lookup
        self.slots = max(self.slots, len(slots))

    def _step(self, field: Any, place: Place, outer: Place) -> Row:
        op, wire = _TYPES[field.type]
        row = {
            "number": field.number,
            "op": op,
            "wire": wire,
            "field": place.field,
            "key": place.key,
        }
        row["resets_key"] = place.field != outer.field
        self._found.fields_found.add(place.field)
        if op == SKIP and place.is_read:
            raise ConfigError(f'"{field.full_name}" is a group, which is not read; use a message')
        if not place.is_read or (op != MESSAGE and place.field == NO_FIELD):
            return row | {"op": SKIP}
        if well_known.is_map(field):
            return row | self._map(field.message_type, place)
        if op == MESSAGE:
            is_leaf = place.path is None or not self._tree.steps[place.path]
            if is_leaf and field.message_type.full_name in _TIMES:
                return row | {"op": _TIMES[field.message_type.full_name]}
            return row | {"to": self._node_of(field.message_type, place)}
        return row | self._enum(field.enum_type) if op == ENUM else row

    def _map(self, entry: Descriptor, place: Place) -> Row:
        names = () if place.path is None else tuple(self._tree.steps[place.path])
        key, value = (entry.fields_by_name[name] for name in ("key", "value"))
        first, place = self._new_rows(2 + len(names)), place._replace(key=0)
        self._steps[first] = dict(zip(("op", "wire"), _TYPES[key.type], strict=True))
        self._steps[first + 1] = self._step(value, place._replace(path=None), place)
        for at, name in enumerate(names, first + 2):
            named = self._step(value, self._tree.step(place, name), place)
            self._steps[at] = named | {"name": hash_text(name)}
        return {"op": MAP, "to": first, "size": len(names)}

    def _enum(self, enum: Any) -> Row:
        # Of aliases, the first names the number.
        names = {value.number: value.name for value in reversed(enum.values)}
        first = self._new_rows(len(names))
        for at, number in enumerate(sorted(names), first):
            text = b"" if enum.full_name == well_known.NULL else names[number].encode()
            self._steps[at] = {"number": number, "to": len(self.symbols), "size": len(text)}
            self.symbols += text
        return {
            "to": first,
            "size": len(names),
            "is_closed": enum.is_closed or enum.full_name == well_known.NULL,
        }
