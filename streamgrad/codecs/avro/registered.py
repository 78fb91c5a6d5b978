"""Avro schemas in a registry."""

import json
from typing import Any

from confluent_kafka.schema_registry import Schema

from streamgrad.codecs.registry import Registry


class AvroRegistry(Registry):
    schema_type = "AVRO"

    def assembled(self, text: str, referenced: dict[str, str]) -> Any:
        """Define each referenced type where it is first used, and so only once in a diamond."""
        definitions: dict[str, Any] = {}
        for definition in map(json.loads, referenced.values()):
            definitions.setdefault(_full_name(definition, ""), definition)
        return _define(json.loads(text), "", definitions)

    def to_register(self, schema: Any) -> Schema:
        return Schema(json.dumps(schema), self.schema_type)


_INNER_TYPES = ("type", "items", "values", "fields")


def _full_name(named: dict[str, Any], namespace: str) -> str:
    name, namespace = named["name"], named.get("namespace", namespace)
    return f"{namespace}.{name}" if namespace and "." not in name else str(name)


def _define(schema: Any, namespace: str, definitions: dict[str, Any]) -> Any:
    """The schema with the first mention of each of `definitions` replaced by it."""
    if isinstance(schema, list):
        return [_define(part, namespace, definitions) for part in schema]
    if isinstance(schema, str):
        for name in (_full_name({"name": schema}, namespace), schema):
            if name in definitions:
                return _define({"namespace": ""} | definitions.pop(name), "", definitions)
        return schema
    if schema["type"] in ("record", "error", "enum", "fixed"):
        definitions.pop(name := _full_name(schema, namespace), None)
        namespace = name.rpartition(".")[0]
    return {
        key: _define(value, namespace, definitions) if key in _INNER_TYPES else value
        for key, value in schema.items()
    }
