"""Writes loosely typed Python values as Avro, for any schema."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

import fastavro

from streamgrad.errors import DataError
from streamgrad.features.values import quantity_of
from streamgrad.formats.avro_plan import column_name, parse_schema, resolve

_OWN_TYPES = {bool: "boolean", int: "long", float: "double", str: "string", bytes: "bytes"}


class ValueEncoder:
    def __init__(self, schema: Any) -> None:
        self._schema, self._named = parse_schema(schema)

    def encode(self, event: Any) -> bytes:
        output = io.BytesIO()
        try:
            fastavro.schemaless_writer(output, self._schema, self._fit(event, self._schema, ""))
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise DataError(f"the event does not fit the schema: {error}") from None
        return output.getvalue()

    def _fit(self, value: Any, schema: Any, path: str) -> Any:
        schema = resolve(schema, self._named)
        branches = (
            [resolve(branch, self._named) for branch in schema]
            if type(schema) is list
            else [schema]
        )
        for branch in sorted(branches, key=partial(_misfit, value)):
            kind = branch["type"]
            if kind == "record" and isinstance(value, Mapping):
                return {f["name"]: self._fit_field(value, f, path) for f in branch["fields"]}
            if kind == "map" and isinstance(value, Mapping):
                return {
                    str(key): self._fit(item, branch["values"], path) for key, item in value.items()
                }
            if kind == "array" and isinstance(value, list):
                return [self._fit(item, branch["items"], path) for item in value]
            with suppress(ValueError, TypeError, ArithmeticError):
                return _fit_scalar(value, branch)
        kinds = " or ".join(branch.get("logicalType", branch["type"]) for branch in branches)
        shown = "missing" if value is None else repr(value)[:60]
        raise DataError(f'"{path}" is {shown}, but source.schema has {kinds} for it')

    def _fit_field(self, record: Mapping[str, Any], field: dict[str, Any], path: str) -> Any:
        value = record.get(column_name(field), field.get("default"))
        return self._fit(value, field["type"], f"{path}.{column_name(field)}".lstrip("."))


def _misfit(value: Any, branch: dict[str, Any]) -> tuple[bool, bool, int]:
    """A value keeps its own type, and its fields, if it can; it becomes null last."""
    kind, kept_fields = branch["type"], 0
    if kind == "record" and isinstance(value, Mapping):
        kept_fields = sum(column_name(field) in value for field in branch["fields"])
    return kind == "null", kind != _OWN_TYPES.get(type(value)), -kept_fields


def _fit_scalar(value: Any, schema: dict[str, Any]) -> Any:
    kind, logical = schema["type"], schema.get("logicalType", "")
    if kind == "null" and (value is None or (type(value) is str and quantity_of(value) is None)):
        return None
    if value is None or isinstance(value, Mapping | list):
        raise TypeError
    if logical == "decimal":
        return Decimal(str(value))
    if isinstance(value, datetime | date | time) or logical == "date" or "timestamp" in logical:
        return _fit_time(value, kind, logical)
    if kind == "string":
        return str(value).lower() if type(value) is bool else str(value)
    if kind == "enum" and value in schema["symbols"]:
        return value
    if kind in ("bytes", "fixed"):
        return value if type(value) is bytes else str(value).encode()
    number = quantity_of(value) if type(value) is str else value
    convert: Callable[[Any], Any] = {"boolean": bool, "int": int, "long": int}.get(kind, float)
    is_exact = kind in ("float", "double") or (
        kind in ("boolean", "int", "long") and convert(number) == number
    )
    if not is_exact or (convert is int and abs(number) >= 2 ** (31 if kind == "int" else 63)):  # type: ignore[arg-type]
        raise ValueError
    return convert(number)


def _fit_time(value: Any, kind: str, logical: str) -> Any:
    if kind == "string":
        return value.isoformat()
    if not logical:
        raise TypeError
    if type(value) is str:
        value = int(value) if value.isdigit() else datetime.fromisoformat(value.strip())
    if isinstance(value, datetime):  # fastavro would read one without a zone as local time
        return value.date() if logical == "date" else value.replace(tzinfo=value.tzinfo or UTC)
    return value
