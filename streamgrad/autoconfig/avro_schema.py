"""An Avro schema that can hold every event of a sample."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from streamgrad.autoconfig.kinds import judge
from streamgrad.autoconfig.survey import NUMBER, Leaf, Node, as_number, survey
from streamgrad.events.values.quantities import quantity_of

_TYPES: dict[Any, Any] = {
    bool: "boolean",
    bytes: "bytes",
    datetime: {"type": "long", "logicalType": "timestamp-micros"},
    date: {"type": "int", "logicalType": "date"},
}


def infer_schema(events: Sequence[Mapping[str, Any]], name: str) -> Any:
    """A record of nullable fields. One whose name Avro forbids keeps it under "column".

    >>> infer_schema([{"unit price": "1.5"}], "sales")["fields"]
    [{'name': 'unit_price', 'type': ['null', 'double'], 'default': None, 'column': 'unit price'}]
    """
    return _record(survey(events), name, record_names=set())


def _record(fields: Mapping[str, Node], name: str, record_names: set[str]) -> dict[str, Any]:
    # The capital keeps a record from taking the name of a primitive type.
    legal = _legal(name)
    record_name = _unused(legal[0].upper() + legal[1:], record_names)
    taken = {column for column in fields if _legal(column) == column}
    described = []
    for column, node in fields.items():
        field_name = column if _legal(column) == column else _unused(_legal(column), taken)
        field = {"name": field_name, "type": _union(node, column, record_names), "default": None}
        described.append(field if field_name == column else field | {"column": column})
    return {"type": "record", "name": record_name, "fields": described}


def _union(node: Node, column: str, record_names: set[str]) -> list[Any]:
    branches = _scalar_branches(node, column)
    if node.fields is not None:
        branches.append(_record(node.fields, column, record_names))
    if node.entries is not None:
        branches.append({"type": "map", "values": _union(node.entries, column, record_names)})
    if node.items is not None:
        branches.append({"type": "array", "items": _union(node.items, column, record_names)})
    # Text can carry whatever turns up later in a field that the sample never filled.
    return ["null", *(branches or ["string"])]


def _scalar_branches(node: Node, column: str) -> list[Any]:
    typed = {
        next((known for known in _TYPES if issubclass(kind, known)), kind) for kind in node.types
    }
    number_types = {
        kind for kind in typed if issubclass(kind, int | float | Decimal | timedelta)
    } - {bool}
    needs_text = bool(typed - number_types - set(_TYPES))
    numbers = [value for value in node.counts if type(value) in number_types]
    if typed - number_types == {str} and node.examples:
        texts = [value for value in node.counts if isinstance(value, str)]
        if judge(Leaf(column, node)).kind == "numeric":
            spelled = list(filter(NUMBER.fullmatch, texts))
            numbers += spelled
            needs_text = any(quantity_of(text) is not None for text in set(texts) - set(spelled))

    branches = [branch for kind, branch in _TYPES.items() if kind in typed]
    if numbers or number_types:
        whole = all((as_number(value) or 0.0).is_integer() for value in numbers)
        needs_text |= any(
            type(value) in (int, Decimal) and abs(value) >= 2**63 for value in numbers
        )
        # A union may hold only one long, and a timestamp is one.
        branches += ["long", "double"] if whole and datetime not in typed else ["double"]
    return [*branches, "string"] if needs_text else branches


def _legal(name: str) -> str:
    unaccented = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    legal = re.sub(r"\W+", "_", unaccented) or "field"
    return f"_{legal}" if legal[0].isdigit() else legal


def _unused(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate)
    return candidate
