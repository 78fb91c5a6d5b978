"""Compiles a writer's Avro schema into the steps that the decoding kernel follows."""

from typing import Any

import fastavro
import numpy as np

from streamgrad.errors import ConfigError
from streamgrad.formats.paths import NO_FIELD, FieldTree, Place
from streamgrad.formats.text import hash_text

MAX_STEPS = 1_000_000
CONNECT_DATES = ("org.apache.kafka.connect.data.Date", "io.debezium.time.Date")

# `null_byte` is the tag of null where the value is in a union of just null and itself, else -1.
STEP = np.dtype(
    [
        ("key", "i8"),
        ("size", "i4"),
        ("to", "i4"),
        ("field", "i2"),
        ("null_byte", "i1"),
        ("op", "u1"),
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
DECIMAL = 8  # `to` is the scale
UNION = 9  # `size` branches; a JUMP to each follows
BLOCK = 10  # of an array or map; goes `to` the end when there is none left
MAP_KEY = 11  # `size` rows of (key, to) follow for keys that a field names, then any other's steps
# and these do not:
SINGLE = 12
BOOLEAN = 13
FIXED = 14
FIXED_DECIMAL = 15
OPEN = 16  # an array or map
NEXT = 17  # item: back `to` the first step of the item, or to the BLOCK before it
JUMP = 18
CALL = 19
RETURN = 20
DATA = 21  # a table row that is never run

_PLAIN = {
    "string": STRING,
    "long": LONG,
    "int": INT,
    "bytes": BYTES,
    "double": DOUBLE,
    "float": SINGLE,
    "boolean": BOOLEAN,
}
_TIME_UNITS = {"timestamp-millis": 1000, "timestamp-micros": 1, "timestamp-nanos": -1000}
_UNWANTED = Place(None)


def parse_schema(schema: Any) -> tuple[Any, dict[str, Any]]:
    """The checked schema, and its named types by full name."""
    named: dict[str, Any] = {}
    try:
        return fastavro.parse_schema(schema, named), named
    except Exception as error:  # fastavro raises whatever a malformed schema runs into
        raise ConfigError(f"the Avro schema is not valid: {error!r}") from None


def resolve(schema: Any, named: dict[str, Any]) -> Any:
    """A union as a list, and any other type as a dict whose "type" is one of Avro's own."""
    if isinstance(schema, str):
        return named.get(schema) or {"type": schema}
    if isinstance(schema, dict) and not isinstance(schema["type"], str):
        return resolve(schema["type"], named)
    return schema


def column_name(field: dict[str, Any]) -> str:
    """What the config calls a record's field; Avro's own names allow few characters."""
    return str(field.get("column", field["name"]))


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
        self._value(parsed, Place())
        self._add(RETURN)
        self._add_skip_routines()
        blank = dict.fromkeys(STEP.names or (), 0)
        self.steps = np.array([tuple((blank | row).values()) for row in self._rows], STEP)

    def _add(self, op: int, place: Place = _UNWANTED, **more: int) -> dict[str, int]:
        if len(self._rows) == MAX_STEPS:
            raise ConfigError(f"the Avro schema needs more than {MAX_STEPS:,} steps to read")
        self._rows.append(
            {"op": op, "field": place.field, "key": place.key, "null_byte": -1} | more
        )
        return self._rows[-1]

    def _value(self, schema: Any, place: Place) -> None:
        schema = resolve(schema, self._named)
        self.fields_found.add(place.field)
        if isinstance(schema, list):
            self._union([resolve(branch, self._named) for branch in schema], place)
        elif schema["type"] in ("record", "error"):
            self._record(schema, place)
        elif schema["type"] in ("array", "map"):
            self._collection(schema, place)
        elif schema["type"] == "enum":
            self._enum(schema["symbols"], place)
        elif schema["type"] != "null":
            self._scalar(schema, place)

    def _scalar(self, schema: dict[str, Any], place: Place) -> None:
        kind, logical = schema["type"], str(schema.get("logicalType")).removeprefix("local-")
        if logical == "decimal" and kind in ("bytes", "fixed"):
            op = DECIMAL if kind == "bytes" else FIXED_DECIMAL
            self._add(op, place, size=self._size(schema), to=min(schema.get("scale", 0), 400))
        elif logical in _TIME_UNITS and kind == "long":
            self._add(TIMESTAMP, place, size=_TIME_UNITS[logical])
        elif kind == "int" and (logical == "date" or schema.get("connect.name") in CONNECT_DATES):
            self._add(DATE, place)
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

    def _union(self, branches: list[Any], place: Place) -> None:
        kinds = [branch["type"] for branch in branches]
        if len(kinds) == 2 and "null" in kinds and kinds[1 - kinds.index("null")] in _PLAIN:
            self._value(branches[1 - kinds.index("null")], place)
            self._rows[-1]["null_byte"] = 2 * kinds.index("null")
            return
        self._add(UNION, size=len(branches))
        self._branches([(self._add(JUMP), branch, place) for branch in branches])

    def _branches(self, branches: list[tuple[dict[str, int], Any, Place]]) -> None:
        """Point each row at the steps of its schema, and let all of them go on after the last."""
        exits = []
        for row, schema, place in branches:
            row["to"] = len(self._rows)
            self._value(schema, place)
            exits.append(self._add(JUMP))
        for row in exits:
            row["to"] = len(self._rows)

    def _record(self, schema: dict[str, Any], place: Place) -> None:
        endless = place.path is None and schema["name"] in self._open_records
        if endless or not place.wanted:
            self._calls.append((self._add(CALL), schema["name"]))
            return
        self._open_records.append(schema["name"])
        for field in schema["fields"]:
            if place.path is not None:
                self.names_seen.add(f"{place.path}.{column_name(field)}".lstrip("."))
            self._value(field["type"], self._tree.step(place, column_name(field)))
        self._open_records.pop()

    def _collection(self, schema: dict[str, Any], place: Place) -> None:
        self._add(OPEN)
        block, first = self._add(BLOCK), len(self._rows)
        if schema["type"] == "array":
            self._value(schema["items"], place)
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
