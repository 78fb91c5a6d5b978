"""The well-known types that stand for something simpler."""

from typing import Any

TIMESTAMP, DURATION = "google.protobuf.Timestamp", "google.protobuf.Duration"
NULL = "google.protobuf.NullValue"
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
WRAPPERS = {f"google.protobuf.{kind}Value" for kind in _WRAPPED}
AS_JSON = {f"google.protobuf.{name}" for name in ("Struct", "Value", "ListValue")}


def is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry
