"""Kafka Connect's JSON envelope, `{"schema": ..., "payload": ...}`."""

import base64
import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from streamgrad.codecs.wire import ID_FRAME_BYTES
from streamgrad.events.values.logical_types import (
    DECIMAL,
    MAX_SCALE,
    VARIABLE_DECIMAL,
    named_type,
    python_decimal,
    python_time,
)

_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

Convert = Callable[[Any], Any]


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: msgspec.Raw


_read_envelope = msgspec.json.Decoder(_Envelope).decode


def unwrap(event: bytes, keeps_key: bool = False, as_stored: bool = False) -> bytes:
    """The payload, with decimals and times made plain; any other event as it is.

    >>> name = "org.apache.kafka.connect.data.Decimal"
    >>> price = '{"field": "price", "name": "%s", "parameters": {"scale": "2"}}' % name
    >>> unwrap(b'{"schema": {"fields": [%b]}, "payload": {"price": "AxY="}}' % price.encode())
    b'{"price":7.9}'
    """
    event = event[ID_FRAME_BYTES:] if event[:1] == b"\0" else event
    try:
        envelope = _read_envelope(event)
    except _MALFORMED:
        return event
    schema, payload = bytes(envelope.schema), bytes(envelope.payload)
    if not schema.startswith((b"{", b"null")):
        return event
    with suppress(*_MALFORMED):  # what is left unconverted is rejected as not a number
        if convert := _converter_of_text(schema, as_stored):
            payload = msgspec.json.encode(convert(msgspec.json.decode(payload)))
    return b'{"payload":%b}' % payload if keeps_key and payload != b"null" else payload


@functools.lru_cache(maxsize=64)
def _converter_of_text(schema: bytes, as_stored: bool) -> Convert | None:
    return _converter(msgspec.json.decode(schema) or {}, as_stored)


def _converter(schema: dict[str, Any], as_stored: bool) -> Convert | None:
    """None where nothing at or below this schema needs converting."""
    meaning = named_type(schema.get("name"))
    if meaning == DECIMAL:
        return functools.partial(_decimal, int(schema["parameters"]["scale"]))
    if meaning == VARIABLE_DECIMAL:
        return lambda held: held and _decimal(held["scale"], held["value"])
    if meaning and (meaning == "date" or not as_stored):
        return lambda count: python_time(meaning, count) if type(count) in (int, float) else count
    inner = schema.get("items") or schema.get("values")
    if inner and (each := _converter(inner, as_stored)):
        return functools.partial(_convert_collection, each)
    members = {
        member["field"]: _converter(member, as_stored) for member in schema.get("fields", ())
    }
    if needed := {field: convert for field, convert in members.items() if convert}:
        return lambda held: held and held | {f: c(held.get(f)) for f, c in needed.items()}
    return None


def _convert_collection(convert: Convert, held: Any) -> Any:
    if isinstance(held, dict):
        return {key: convert(value) for key, value in held.items()}
    return held and list(map(convert, held))


def _decimal(scale: int, value: Any) -> Any:
    """With Connect's `decimal.format=NUMERIC` the value is a number already."""
    if not isinstance(value, str) or abs(scale) > MAX_SCALE:
        return value
    number = python_decimal(base64.b64decode(value, validate=True), scale)
    return int(number) if number == int(number) else float(number)
