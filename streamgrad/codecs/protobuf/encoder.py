"""Writes loosely typed Python values as Protobuf events."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import EncodeError
from google.protobuf.message_factory import GetMessageClass

from streamgrad.codecs.codec import Encoder
from streamgrad.codecs.protobuf import well_known
from streamgrad.codecs.protobuf.descriptors import indexes_of, message_of
from streamgrad.codecs.wire import BARE, Wire
from streamgrad.errors import DataError, near_match
from streamgrad.events.values.quantities import micros_of, quantity_of

if TYPE_CHECKING:
    from streamgrad.codecs.registry import Registry


class ProtobufEncoder(Encoder):
    def __init__(
        self, schema: Any, topic: str, registry: Registry | None, frame: bytes | None
    ) -> None:
        """With a registry and no `frame`, the schema is registered."""
        self._schema, self._topic, self._registry, self._frame = schema, topic, registry, frame
        self._message = message_of(schema)
        self._class = GetMessageClass(self._message)
        self.bodies = Wire("protobuf", None, {BARE: schema})
        self.columns = [field.name for field in self._message.fields]

    def encode(self, value: Any) -> bytes:
        try:
            _fill(message := self._class(), value, "")
            return message.SerializeToString()
        except (EncodeError, RecursionError) as error:
            raise DataError(f"the event does not fit the schema: {error}") from None

    def frame(self) -> bytes:
        if self._registry is None:
            return BARE
        self._frame = self._frame or self._registry.register(self._topic, self._schema)
        return self._frame + indexes_of(self._message)


def _fill(message: Any, value: Any, path: str) -> None:
    name, fields = message.DESCRIPTOR.full_name, message.DESCRIPTOR.fields
    message.SetInParent()
    if name == well_known.TIMESTAMP:
        message.FromMicroseconds(
            micros_of(value.isoformat() if isinstance(value, date) else str(value))
        )
    elif name == well_known.DURATION:
        span = value if isinstance(value, timedelta) else timedelta(seconds=_number(value))
        message.FromTimedelta(span)
    elif name in well_known.AS_JSON:
        json_format.ParseDict(value, message)
    elif name in well_known.WRAPPERS:
        message.value = _scalar(fields[0], value)
    elif not isinstance(value, Mapping):
        raise TypeError("it is no record")
    else:
        for field in fields:
            _set(message, field, value.get(field.name), f"{path}{field.name}")


def _set(message: Any, field: Any, value: Any, path: str) -> None:
    held = getattr(message, field.name)
    try:
        if _is_missing(field, value):
            if not (field.has_presence or field.is_repeated or isinstance(held, str | bytes)):
                raise ValueError(f'it would be read as 0; make "{field.name}" optional')
        elif well_known.is_map(field):
            keys, items = (field.message_type.fields_by_name[part] for part in ("key", "value"))
            for key, item in dict(value).items():
                if items.message_type:
                    _fill(held[_scalar(keys, key)], item, f"{path}.")
                elif not _is_missing(items, item):
                    held[_scalar(keys, key)] = _scalar(items, item)
        elif field.is_repeated:
            for item in value if isinstance(value, list | tuple) else [value]:
                if field.message_type:
                    _fill(held.add(), item, f"{path}.")
                else:
                    held.append(_scalar(field, item))
        elif field.containing_oneof and message.WhichOneof(field.containing_oneof.name):
            raise ValueError(f'the oneof "{field.containing_oneof.name}" has a value already')
        elif field.message_type:
            _fill(held, value, f"{path}.")
        else:
            setattr(message, field.name, _scalar(field, value))
    except (TypeError, ValueError, OverflowError, json_format.ParseError) as error:
        found = "missing" if _is_missing(field, value) else repr(value)[:80]
        raise DataError(f'"{path}" is {found}, which does not fit the schema: {error}') from None


def _is_missing(field: Any, value: Any) -> bool:
    if not isinstance(value, str):
        return value is None
    kind = field.message_type.full_name if field.message_type else ""
    holds_text = field.cpp_type == Field.CPPTYPE_STRING or kind.endswith(("StringValue", ".Value"))
    is_symbol = field.enum_type is not None and value in field.enum_type.values_by_name
    return not value if holds_text else not is_symbol and quantity_of(value) is None


def _number(value: Any) -> Any:
    number = quantity_of(value) if isinstance(value, str) else value
    if isinstance(value, str) and value.strip().isdecimal():
        return int(value)  # which may be past what a quantity holds exactly
    if number is None or isinstance(number, str):
        raise ValueError("it is no number")
    return number


def _scalar(field: Any, value: Any) -> Any:
    if isinstance(value, Mapping | list | tuple):
        raise TypeError("it is not a single value")
    if field.cpp_type == Field.CPPTYPE_STRING:
        text = (
            value.decode()
            if isinstance(value, bytes) and field.type == Field.TYPE_STRING
            else value
        )
        text = text if isinstance(text, bytes) else str(text)
        return text.encode() if field.type == Field.TYPE_BYTES and isinstance(text, str) else text
    if field.enum_type and isinstance(value, str) and not value.lstrip("-").isdecimal():
        if value not in (known := field.enum_type.values_by_name):
            raise ValueError(f"the enum has no such name{near_match(value, list(known))}")
        return known[value].number
    number = _number(value)
    if field.cpp_type in (Field.CPPTYPE_DOUBLE, Field.CPPTYPE_FLOAT):
        return float(number)
    if number != int(number) or (field.type == Field.TYPE_BOOL and number not in (0, 1)):
        raise ValueError("it is no whole number, or no truth value")
    return bool(number) if field.type == Field.TYPE_BOOL else int(number)
