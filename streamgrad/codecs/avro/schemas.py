"""Parses Avro schemas as leniently as Apache's parser does, and settles what each type means."""

import uuid
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS
from fastavro.schema import fingerprint, to_parsing_canonical_form

from streamgrad.codecs.wire import SINGLE_OBJECT
from streamgrad.errors import ConfigError
from streamgrad.events.values.logical_types import (
    DECIMAL,
    DURATION,
    MAX_SCALE,
    TIME_UNITS,
    VARIABLE_DECIMAL,
    named_type,
    python_decimal,
    python_time,
)

UUID = "uuid"
_OURS = "streamgrad"  # a logical type whose reader, below, goes by the type's "meaning"
_STORED_AS = {
    DECIMAL: ("bytes", "fixed"),
    VARIABLE_DECIMAL: ("record",),
    UUID: ("fixed",),
    DURATION: ("long",),
} | dict.fromkeys(TIME_UNITS, ("int", "long"))


def parse_schema(schema: Any) -> tuple[Any, dict[str, Any]]:
    """The checked schema, and its named types by full name.

    A type's "meaning" is its logical type, if it has a valid one. A default is kept as "fallback".
    """
    named: dict[str, Any] = {}
    try:
        return fastavro.parse_schema(_standard(schema), named), named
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


def _standard(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_standard, schema))
    if not isinstance(schema, dict):
        return schema
    dropped = ("logicalType", "precision", "scale", "default", "meaning")
    standard = {key: value for key, value in schema.items() if key not in dropped}
    for key in standard.keys() & {"type", "items", "values"}:
        standard[key] = _standard(schema[key])
    if "fields" in schema:
        standard["fields"] = [
            {key: value for key, value in field.items() if key != "default"}
            | {"type": _standard(field["type"]), "fallback": field.get("default")}
            for field in schema["fields"]
        ]
    return standard | _meaning(schema)


def _meaning(schema: dict[str, Any]) -> dict[str, Any]:
    full_name = f"{schema.get('namespace', '')}.{schema.get('name')}".lstrip(".")
    own, scale = str(schema.get("logicalType")).removeprefix("local-"), schema.get("scale", 0)
    precision = schema.get("precision", MAX_SCALE)
    if own == DECIMAL and not (type(scale) is type(precision) is int and 0 <= scale <= precision):
        own = ""
    is_own = schema["type"] in _STORED_AS.get(own, ())
    meaning = own if is_own else named_type(schema.get("connect.name", full_name))
    if meaning == DECIMAL and not is_own:
        scale = int(schema.get("connect.parameters", {}).get("scale", scale))
    members = [(field["name"], field["type"]) for field in schema.get("fields", ())]
    is_valid = {
        DECIMAL: type(scale) is int and abs(scale) <= MAX_SCALE,
        VARIABLE_DECIMAL: members == [("scale", "int"), ("value", "bytes")],
        UUID: schema.get("size") == 16,
    }
    if schema["type"] not in _STORED_AS.get(meaning or "", ()) or not is_valid.get(
        meaning or "", 1
    ):
        return {}
    return {"logicalType": _OURS, "meaning": meaning, "places": scale, "is_avros_own": is_own}


def _read_meaning(stored: Any, schema: Any, _: Any) -> Any:
    meaning = schema["meaning"]
    if meaning == DECIMAL:
        return python_decimal(stored, schema["places"])
    if meaning == VARIABLE_DECIMAL:
        return python_decimal(stored["value"], stored["scale"])
    return uuid.UUID(bytes=stored) if meaning == UUID else python_time(meaning, stored)


for _kind in {kind for kinds in _STORED_AS.values() for kind in kinds}:
    LOGICAL_READERS[f"{_kind}-{_OURS}"] = _read_meaning


def fingerprint_frame(schema: Any) -> bytes:
    canonical = to_parsing_canonical_form(parse_schema(schema)[0])
    return SINGLE_OBJECT + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))
