"""Protobuf messages as Python values, named as the decoder names them."""

from datetime import UTC, datetime, timedelta
from typing import Any

from streamgrad.codecs.protobuf import well_known

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def python_value(message: Any) -> Any:
    """Raises OverflowError for a time beyond Python's."""
    name, fields = message.DESCRIPTOR.full_name, message.DESCRIPTOR.fields
    if name == well_known.TIMESTAMP:
        return _EPOCH + timedelta(seconds=message.seconds, microseconds=message.nanos // 1000)
    if name == well_known.DURATION:
        return timedelta(seconds=message.seconds, microseconds=int(message.nanos / 1000))
    values = {
        field.name: _of_field(field, getattr(message, field.name))
        for field in fields
        if not field.has_presence or message.HasField(field.name)
    }
    if name in well_known.WRAPPERS | well_known.AS_JSON:
        return next(iter(values.values()), None)
    return dict.fromkeys(field.name for field in fields) | values


def _of_field(field: Any, value: Any) -> Any:
    if well_known.is_map(field):
        kind = field.message_type.fields_by_name["value"]
        return {_key_text(key): _single(kind, value[key]) for key in value}
    return [_single(field, item) for item in value] if field.is_repeated else _single(field, value)


def _key_text(key: Any) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


def _single(field: Any, value: Any) -> Any:
    if field.message_type:
        return python_value(value)
    if not (enum := field.enum_type):
        return value
    named = (known.name for known in enum.values if known.number == value)
    return None if enum.full_name == well_known.NULL else next(named, value)
