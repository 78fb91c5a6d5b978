"""Seeded Avro schemas and values, and what a decoder should make of them."""

import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastavro
import numpy as np

from streamgrad.events.cells import FLOAT, NUMERAL, TEXT, TIME
from streamgrad.events.paths import NO_FIELD, Place

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAMES = ["a", "b", "c", "d"]
TEXTS = [
    "",
    "x",
    "é",
    "12:30",
    "a|b",
    "😀",
    'say "hi"\n',
    "quite a long string, over sixteen bytes",
]
PRIMITIVES = ["boolean", "int", "long", "float", "double", "string", "bytes"]


def random_schema(random, depth=0):
    kind = (
        "record"
        if depth == 0
        else random.choice(
            ["scalar"] * (2 + 2 * depth) + ["record", "array", "map", "union", "union"]
        )
    )
    name = f"T{random.getrandbits(60)}"
    if kind == "record":
        names = random.sample(NAMES, random.randint(1, len(NAMES)))
        fields = [{"name": n, "type": random_schema(random, depth + 1)} for n in names]
        return {"type": "record", "name": name, "fields": fields}
    if kind in ("array", "map"):
        return {
            "type": kind,
            "items" if kind == "array" else "values": random_schema(random, depth + 1),
        }
    if kind == "union":
        branches = random.sample(["null", "null", "long", "string", "double"], random.randint(1, 3))
        inner = random_schema(random, depth + 1)
        is_distinct = isinstance(inner, dict) and inner["type"] in ("record", "array")
        return [*dict.fromkeys(branches), *[inner] * is_distinct]
    return random.choice(
        [
            *PRIMITIVES,
            {"type": "enum", "name": name, "symbols": ["RED", "GREEN", "B"]},
            {"type": "fixed", "name": name, "size": 3},
            {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2},
            {
                "type": "fixed",
                "name": name,
                "size": 10,
                "logicalType": "decimal",
                "precision": 12,
                "scale": 3,
            },
            {
                "type": "long",
                "logicalType": random.choice(["timestamp-millis", "timestamp-micros"]),
            },
            {"type": "int", "logicalType": "date"},
        ]
    )


def random_value(random, schema):
    if isinstance(schema, list):
        return random_value(random, random.choice(schema))
    kind = schema if isinstance(schema, str) else schema.get("logicalType", schema["type"])
    size = random.randint(0, 3)
    makers = {
        "null": lambda: None,
        "boolean": lambda: random.random() < 0.5,
        "int": lambda: random.choice([0, -1, 64, 2**31 - 1, -(2**31)]),
        "long": lambda: random.choice([random.randint(-999, 999), 2**63 - 1, -(2**63)]),
        "float": lambda: random.uniform(-9, 9),
        "double": lambda: random.uniform(-1, 1) * 10 ** random.randint(-30, 30),
        "string": lambda: random.choice(TEXTS),
        "bytes": lambda: random.randbytes(size),
        "fixed": lambda: random.randbytes(schema["size"]),
        "enum": lambda: random.choice(schema["symbols"]),
        "decimal": lambda: Decimal(random.randint(-(10**9), 10**9)).scaleb(-schema["scale"]),
        "date": lambda: EPOCH.date() + timedelta(random.randint(-9999, 99_999)),
        "timestamp-millis": lambda: EPOCH + timedelta(milliseconds=random.getrandbits(41)),
        "timestamp-micros": lambda: EPOCH + timedelta(microseconds=random.getrandbits(51)),
        "array": lambda: [random_value(random, schema["items"]) for _ in range(size)],
        "map": lambda: {
            k: random_value(random, schema["values"]) for k in random.sample(NAMES, size)
        },
        "record": lambda: {f["name"]: random_value(random, f["type"]) for f in schema["fields"]},
    }
    return makers[kind]()


def random_fields(random):
    paths = (".".join(random.choices(NAMES, k=random.randint(1, 3))) for _ in range(6))
    return list(dict.fromkeys(paths))


def write(schema, value):
    output = io.BytesIO()
    fastavro.schemaless_writer(output, schema, value)
    return output.getvalue()


def expected_cells(tree, value, place=None):
    """(field, key, value) of all that the tree's fields take from a Python value."""
    place = place or Place()
    if isinstance(value, dict):
        return [c for k, v in value.items() for c in expected_cells(tree, v, tree.step(place, k))]
    if isinstance(value, list):
        items = ("" if item is None else item for item in value)  # a gap keeps its place
        return [cell for item in items for cell in expected_cells(tree, item, place)]
    if value is None or place.field == NO_FIELD:
        return []
    if type(value) is date:
        value = datetime(value.year, value.month, value.day, tzinfo=UTC)
    plain = (
        value.encode() if type(value) is str else float(value) if type(value) is Decimal else value
    )
    return [(place.field, place.key, plain)]


def decoded_cells(cells, event):
    found = []
    for value, key, length, field, kind in cells.cells[
        cells.bounds[event] : cells.bounds[event + 1]
    ].tolist():
        if kind >= TEXT:
            value = cells.data[value : value + length].tobytes()
            value = (
                (int if value.lstrip(b"-").isdigit() else float)(value)
                if kind == NUMERAL
                else value
            )
        elif kind == FLOAT:
            value = float(np.int64(value).view(np.float64))
        elif kind == TIME:
            value = EPOCH + timedelta(microseconds=value)
        found.append((field, key, value))
    return found


def record(name="Event", /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}
