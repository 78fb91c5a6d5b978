"""Compiles a writer's Avro schema into the steps that the decoding kernel follows."""

from typing import Any

import numpy as np

from streamgrad.codecs.avro.schemas import UUID, column_name, parse_schema, resolve
from streamgrad.errors import ConfigError
from streamgrad.events.paths import NO_FIELD, FieldTree, Place
from streamgrad.events.text import hash_text
from streamgrad.events.values import logical_types

MAX_STEPS = 1_000_000

# `null_byte` is the tag of null where the value is in a union of just null and itself, else -1.
STEP = np.dtype(
    [
        ("key", "i8"),
        ("size", "i4"),
        ("to", "i4"),
        ("field", "i2"),
        ("null_byte", "i1"),
        ("op", "u1"),
        ("as_stored", "?"),
    ],
    align=True,
)

# The commonest values:
STRING = 0
LONG = 1
INT = 2
DOUBLE = 3
# These start with a variable-length integer, as the first three do:
BYTES = 4
ENUM = 5  # `size` symbols; row `to + i` holds where the text of symbol i is
TIMESTAMP = 6  # `size` microseconds a unit, or units a microsecond if negative
DATE = 7
DURATION = 8
SCALE = 9  # of the decimal that follows
DECIMAL = 10  # `to` is the scale, or GIVEN_SCALE
UNION = 11  # `size` branches; a JUMP to each follows
BLOCK = 12  # of an array or map; goes `to` the end when there is none left
MAP_KEY = 13  # `size` rows of (key, to) follow for keys that a field names, then any other's steps
# and these do not:
SINGLE = 14
BOOLEAN = 15
FIXED = 16
FIXED_DECIMAL = 17
FIXED_UUID = 18
GAP = 19  # a null in an array
COUNT = 20  # gives `size`, to the field that counts an array's items
OPEN = 21  # an array or map
NEXT = 22  # item: back `to` the first step of the item, or to the BLOCK before it
JUMP = 23
CALL = 24
RETURN = 25
DATA = 26  # a table row that is never run

GIVEN_SCALE = 2**31 - 1

_PLAIN = {
    "string": STRING,
    "long": LONG,
    "int": INT,
    "bytes": BYTES,
    "double": DOUBLE,
    "float": SINGLE,
    "boolean": BOOLEAN,
}
_UNWANTED = Place(None)


class Plan:
    """`steps` to run from the first, and which fields the schema has. Enums add to `symbols`."""

    def __init__(self, schema: Any, tree: FieldTree, symbols: bytearray) -> None:
        parsed, self._named = parse_schema(schema)
        self._tree = tree
        self._rows: list[dict[str, int]] = []
        self._calls: list[tuple[dict[str, int], str]] = []
        self._open_records: list[str] = []
        self._symbols = symbols
        self.fields_found: set[int] = set()
        self.names_seen: set[str] = set()
        top = resolve(parsed, self._named)
        names = map(column_name, top.get("fields", ())) if isinstance(top, dict) else None
        self._value(parsed, Place() if names is None else tree.root(names))
        self._add(RETURN)
        self._add_skip_routines()
        blank = dict.fromkeys(STEP.names or (), 0)
        self.steps = np.array([tuple((blank | row).values()) for row in self._rows], STEP)
        self.steps["as_stored"] = tree.as_stored

    def _add(self, op: int, place: Place = _UNWANTED, **more: int) -> dict[str, int]:
        if len(self._rows) == MAX_STEPS:
            raise ConfigError(f"the Avro schema needs more than {MAX_STEPS:,} steps to read")
        self._rows.append(
            {"op": op, "field": place.field, "key": place.key, "null_byte": -1} | more
        )
        return self._rows[-1]

    def _value(self, schema: Any, place: Place, is_item: bool = False) -> None:
        schema = resolve(schema, self._named)
        self.fields_found.add(place.field)
        if isinstance(schema, list):
            self._union([resolve(branch, self._named) for branch in schema], place, is_item)
        elif self._meaning(schema) == logical_types.VARIABLE_DECIMAL and self._is_leaf(place):
            self._add(SCALE)
            self._add(DECIMAL, place, to=GIVEN_SCALE)
        elif schema["type"] in ("record", "error"):
            self._record(schema, place)
        elif schema["type"] in ("array", "map"):
            self._collection(schema, place)
        elif schema["type"] == "enum":
            self._enum(schema["symbols"], place)
        elif schema["type"] != "null":
            self._scalar(schema, place)
        elif is_item:
            self._add(GAP, place)

    def _meaning(self, schema: dict[str, Any]) -> str:
        meaning: str = schema.get("meaning", "")
        if not self._tree.as_stored or meaning == "date":
            return meaning
        was_known = meaning == logical_types.DECIMAL or meaning.startswith("timestamp")
        return meaning if was_known and schema["is_avros_own"] else ""

    def _is_leaf(self, place: Place) -> bool:
        return place.path is None or not self._tree.steps[place.path]

    def _scalar(self, schema: dict[str, Any], place: Place) -> None:
        kind, meaning = schema["type"], self._meaning(schema)
        if meaning == logical_types.DECIMAL:
            op = DECIMAL if kind == "bytes" else FIXED_DECIMAL
            self._add(op, place, size=self._size(schema), to=schema["places"])
        elif meaning == "date":
            self._add(DATE, place)
        elif meaning in logical_types.TIME_UNITS:
            self._add(TIMESTAMP, place, size=logical_types.TIME_UNITS[meaning])
        elif meaning == logical_types.DURATION:
            self._add(DURATION, place)
        elif meaning == UUID:
            self._add(FIXED_UUID, place, size=self._size(schema))
        elif kind == "fixed":
            self._add(FIXED, place, size=self._size(schema))
        else:
            self._add(_PLAIN[kind], place)

    @staticmethod
    def _size(schema: dict[str, Any]) -> int:
        size = schema.get("size", 0)
        if not isinstance(size, int) or not 0 <= size < 2**31:
            raise ConfigError(f"the Avro schema is not valid: a fixed has the size {size!r}")
        return size

    def _enum(self, symbols: list[str], place: Place) -> None:
        self._add(ENUM, place, size=len(symbols), to=len(self._rows) + 2)
        past_table = self._add(JUMP)
        for symbol in map(str.encode, symbols):
            self._add(DATA, to=len(self._symbols), size=len(symbol))
            self._symbols += symbol
        past_table["to"] = len(self._rows)

    def _union(self, branches: list[Any], place: Place, is_item: bool) -> None:
        kinds = [branch["type"] for branch in branches]
        is_item &= place.field != NO_FIELD
        is_nullable = len(kinds) == 2 and "null" in kinds and not is_item
        if is_nullable and kinds[1 - kinds.index("null")] in _PLAIN:
            self._value(branches[1 - kinds.index("null")], place)
            self._rows[-1]["null_byte"] = 2 * kinds.index("null")
            return
        self._add(UNION, size=len(branches))
        self._branches([(self._add(JUMP), branch, place) for branch in branches], is_item)

    def _branches(
        self, branches: list[tuple[dict[str, int], Any, Place]], is_item: bool = False
    ) -> None:
        """Point each row at the steps of its schema, and let all of them go on after the last."""
        exits = []
        for row, schema, place in branches:
            row["to"] = len(self._rows)
            self._value(schema, place, is_item)
            exits.append(self._add(JUMP))
        for row in exits:
            row["to"] = len(self._rows)

    def _record(self, schema: dict[str, Any], place: Place) -> None:
        endless = place.path is None and schema["name"] in self._open_records
        if endless or not place.is_read:
            self._calls.append((self._add(CALL), schema["name"]))
            return
        self._open_records.append(schema["name"])
        for field in schema["fields"]:
            if place.path is not None:
                self.names_seen.add(f"{place.path}.{column_name(field)}".lstrip("."))
            self._value(field["type"], self._tree.step(place, column_name(field)))
        self._open_records.pop()

    def _collection(self, schema: dict[str, Any], place: Place) -> None:
        counter = Place(None, self._tree.counter(place))
        is_counted = schema["type"] == "array" and counter.is_read
        if is_counted:
            self._add(COUNT, counter)
        self._add(OPEN)
        block, first = self._add(BLOCK), len(self._rows)
        if schema["type"] == "array":
            if is_counted:
                self._add(COUNT, counter, size=1)
            self._value(schema["items"], place, is_item=True)
        else:
            names = () if place.path is None else tuple(self._tree.steps[place.path])
            key = self._add(MAP_KEY, size=len(names))
            branches = [
                (
                    self._add(DATA, key=hash_text(name)),
                    schema["values"],
                    self._tree.step(place, name),
                )
                for name in names
            ]
            other = Place(None, place.field, place.key)
            self._branches([*branches, (key, schema["values"], other)])
        self._add(NEXT, to=first)
        block["to"] = len(self._rows)

    def _add_skip_routines(self) -> None:
        """Give each record that is only passed over one routine, so that recursion ends."""
        starts: dict[str, int] = {}
        for row, name in self._calls:  # grows as routines call further ones
            if name not in starts:
                starts[name] = len(self._rows)
                for field in self._named[name]["fields"]:
                    self._value(field["type"], _UNWANTED)
                self._add(RETURN)
            row["to"] = starts[name]
        self.fields_found.discard(NO_FIELD)
