"""Kafka Connect's JSON envelope, `{"schema": ..., "payload": ...}`."""

import base64
import functools
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import msgspec

from streamgrad.formats.avro_plan import CONNECT_DATES
from streamgrad.formats.frames import ID_FRAME_BYTES

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
_MAX_SCALE = 1000
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)

Convert = Callable[[Any], Any]


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    schema: msgspec.Raw
    payload: msgspec.Raw


_read_envelope = msgspec.json.Decoder(_Envelope).decode


def unwrap(event: bytes, keeps_key: bool = False) -> bytes:
    """The payload, with decimals and dates made plain; any other event as it is.

    >>> price = '{"field": "price", "name": "%s", "parameters": {"scale": "2"}}' % _DECIMAL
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
        if convert := _converter_of_text(schema):
            payload = msgspec.json.encode(convert(msgspec.json.decode(payload)))
    return b'{"payload":%b}' % payload if keeps_key and payload != b"null" else payload


@functools.lru_cache(maxsize=64)
def _converter_of_text(schema: bytes) -> Convert | None:
    return _converter(msgspec.json.decode(schema) or {})


def _converter(schema: dict[str, Any]) -> Convert | None:
    """None where nothing at or below this schema needs converting."""
    name = schema.get("name")
    if name == _DECIMAL:
        return functools.partial(_decimal, int(schema["parameters"]["scale"]))
    if name == _VARIABLE_DECIMAL:
        return lambda held: held and _decimal(held["scale"], held["value"])
    if name in CONNECT_DATES:
        return lambda days: date(1970, 1, 1) + timedelta(days) if type(days) is int else days
    if (inner := schema.get("items") or schema.get("values")) and (each := _converter(inner)):
        return functools.partial(_convert_collection, each)
    members = {member["field"]: _converter(member) for member in schema.get("fields", ())}
    if needed := {field: convert for field, convert in members.items() if convert}:
        return lambda held: held and held | {f: c(held.get(f)) for f, c in needed.items()}
    return None


def _convert_collection(convert: Convert, held: Any) -> Any:
    if isinstance(held, dict):
        return {key: convert(value) for key, value in held.items()}
    return held and list(map(convert, held))


def _decimal(scale: int, value: Any) -> Any:
    """With Connect's `decimal.format=NUMERIC` the value is a number already."""
    if not isinstance(value, str) or abs(scale) > _MAX_SCALE:
        return value
    whole = int.from_bytes(base64.b64decode(value, validate=True), signed=True)
    return whole / 10**scale if scale > 0 else whole * 10**-scale
