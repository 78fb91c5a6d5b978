"""Writes loosely typed Python values as Avro, for any schema."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any
from uuid import UUID

import fastavro

from streamgrad.codecs.avro.schemas import column_name, parse_schema, resolve
from streamgrad.codecs.json.wrappers import without_wrapper
from streamgrad.errors import DataError
from streamgrad.events.cells import TIME
from streamgrad.events.values.logical_types import (
    DECIMAL,
    DURATION,
    MAX_SCALE,
    TIME_UNITS,
    VARIABLE_DECIMAL,
)
from streamgrad.events.values.quantities import quantity_of, read_text_quantity

_OWN_TYPES = {bool: "boolean", int: "long", float: "double", str: "string", bytes: "bytes"}
_NO_FIT = object()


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
        if not any(map(partial(_kept_fields, value), branches)) and "map" not in map(
            _kind, branches
        ):
            value = without_wrapper(value)
        if isinstance(value, Decimal) and value.is_finite() and value.adjusted() < MAX_SCALE:
            value = int(value) if value == int(value) else value
        for branch in sorted(branches, key=partial(_misfit, value)):
            if (fitted := self._fit_branch(value, branch, path)) is not _NO_FIT:
                # Named, so that fastavro need not guess the branch again.
                return (
                    (branch.get("name", branch["type"]), fitted) if type(schema) is list else fitted
                )
        kinds = " or ".join(branch.get("meaning", branch["type"]) for branch in branches)
        shown = "missing" if value is None else repr(value)[:60]
        raise DataError(f'"{path}" is {shown}, but source.schema has {kinds} for it')

    def _fit_branch(self, value: Any, branch: dict[str, Any], path: str) -> Any:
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
        return _NO_FIT

    def _fit_field(self, record: Mapping[str, Any], field: dict[str, Any], path: str) -> Any:
        value = record.get(column_name(field), field["fallback"])
        return self._fit(value, field["type"], f"{path}.{column_name(field)}".lstrip("."))


def _kind(branch: dict[str, Any]) -> str:
    return str(branch["type"])


def _kept_fields(value: Any, branch: dict[str, Any]) -> int:
    if branch["type"] != "record" or not isinstance(value, Mapping):
        return 0
    return sum(column_name(field) in value for field in branch["fields"])


def _misfit(value: Any, branch: dict[str, Any]) -> tuple[bool, bool, int]:
    """A value keeps its own type, and its fields, if it can; it becomes null last."""
    kind, own = branch["type"], _OWN_TYPES.get(type(value))
    if own == "long" and abs(value) >= 2**63:
        own = "string"  # a double would round it
    return kind == "null", kind != own, -_kept_fields(value, branch)


def _fit_scalar(value: Any, schema: dict[str, Any]) -> Any:
    kind, meaning = schema["type"], schema.get("meaning")
    if kind == "null" and (value is None or (type(value) is str and quantity_of(value) is None)):
        return None
    if value is None or isinstance(value, Mapping | list):
        raise TypeError
    if isinstance(value, timedelta):
        value = round(value.total_seconds() * 1e6) if meaning == DURATION else value.total_seconds()
    if isinstance(value, date | time):
        if kind != "string" and meaning not in TIME_UNITS:
            raise TypeError
        value = value.isoformat()
    if meaning in (DECIMAL, VARIABLE_DECIMAL):
        return _fit_decimal(Decimal(str(value)), schema)
    if meaning == "uuid" and type(value) is not bytes:
        return UUID(str(value)).bytes
    if (
        meaning in TIME_UNITS
        and type(value) is str
        and (found := read_text_quantity(value))[0] == TIME
    ):
        value = found[1] // unit if (unit := TIME_UNITS[meaning]) > 0 else found[1] * -unit
    if kind == "string":
        return str(value).lower() if type(value) is bool else str(value)
    if kind == "enum" and value in schema["symbols"]:
        return value
    if kind in ("bytes", "fixed"):
        encoded = value if type(value) is bytes else str(value).encode()
        if len(encoded) != schema.get("size", len(encoded)):
            raise ValueError
        return encoded
    number = quantity_of(value) if type(value) is str else value
    convert: Callable[[Any], Any] = {"boolean": bool, "int": int, "long": int}.get(kind, float)
    is_exact = kind in ("float", "double") or (
        kind in ("boolean", "int", "long") and convert(number) == number
    )
    if not is_exact or (convert is int and abs(number) >= 2 ** (31 if kind == "int" else 63)):  # type: ignore[arg-type]
        raise ValueError
    return convert(number)


def _fit_decimal(number: Decimal, schema: dict[str, Any]) -> Any:
    if abs(number.adjusted()) > MAX_SCALE:
        raise ValueError
    is_variable = schema["meaning"] == VARIABLE_DECIMAL
    scale = -int(number.as_tuple().exponent) if is_variable else schema["places"]
    scaled = Fraction(number) * Fraction(10) ** scale
    if scaled.denominator != 1:
        raise ValueError
    size = schema.get("size") or scaled.numerator.bit_length() // 8 + 1
    digits = scaled.numerator.to_bytes(size, signed=True)
    return {"scale": scale, "value": digits} if is_variable else digits
