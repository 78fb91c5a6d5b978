"""A Confluent-style schema registry, through confluent-kafka's client."""

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from cachetools import TTLCache
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from streamgrad.codecs.wire import ID_FRAME_BYTES, UnusableSchema, id_frame, is_registry_frame
from streamgrad.config.section import expand_variables
from streamgrad.errors import ConfigError, Unavailable

Answer = TypeVar("Answer")

MAX_REFERENCES = 1000
# Callers try again themselves, and must not hang meanwhile.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_UNKNOWN_FOR_S = 30  # a registry's replica may learn of an id a little late
_NOT_FOUND_CODES = range(40400, 40500)
_CREDENTIALS = re.compile(r"(?<=//)[^/]*@")
# A URL's host ends at the first of these marks, so errors would quote the password as a port.
_MISREAD_CREDENTIALS = re.compile(r"//[^,]*[/?#][^,]*@")
_INNER_TYPES = ("type", "items", "values", "fields")


class Registry:
    """Raises Unavailable while the registry is down, and ConfigError if it refuses us."""

    def __init__(self, setting: str | Mapping[str, Any]) -> None:
        given = {"url": setting} if isinstance(setting, str) else setting
        settings: dict[str, Any] = {
            key: expand_variables(value, f"source.registry.{key}") if type(value) is str else value
            for key, value in given.items()
        }
        if _MISREAD_CREDENTIALS.search(settings["url"]):
            raise ConfigError(
                "source.registry has a /, ? or # before an @; percent-encode the user and the "
                'password, or give them as "basic.auth.user.info" under [source.registry]'
            )
        self._name = f"the schema registry at {_CREDENTIALS.sub('', settings['url'])}"
        if not all(re.match(r"\s*https?://.", url) for url in settings["url"].split(",")):
            raise ConfigError("source.registry must start with http:// or https://")
        try:
            self._client = SchemaRegistryClient(_DEFAULTS | settings)
        except Exception as error:  # the client checks its settings in many ways
            raise ConfigError(f"source.registry: {_CREDENTIALS.sub('', str(error))}") from None
        self._unknown: TTLCache[bytes, bool] = TTLCache(10_000, _UNKNOWN_FOR_S, time.monotonic)

    def schema_of(self, frame: bytes) -> Any:
        """The schema that a frame names, with its references written out; None if there is none."""
        if not is_registry_frame(frame) or frame in self._unknown:
            return None
        if len(frame) != ID_FRAME_BYTES:
            guid = str(uuid.UUID(bytes=frame[1:]))
            # An older registry has no such path at all.
            found = self._ask(lambda: self._client.get_schema_by_guid(guid), may_lack_path=True)
        elif (number := int.from_bytes(frame[1:], signed=True)) > 0:
            found = self._ask(lambda: self._client.get_schema(number))
        else:
            return None
        if found is None:
            self._unknown[frame] = True
        return found and self._written_out(found)

    def versions(self, topic: str) -> Iterator[tuple[bytes, Any]]:
        """The frames and Avro schemas of a topic's subject, newest first."""
        subject = f"{topic}-value"
        for number in sorted(self._ask(lambda: self._client.get_versions(subject)) or ())[::-1]:
            found = self._version(subject, number)
            try:
                if found:
                    yield id_frame(found.schema_id), self._written_out(found.schema)
            except UnusableSchema:
                continue

    def register(self, topic: str, schema: Any) -> bytes:
        """Give the schema's frame. One that is there already needs no right to write."""
        subject, new = f"{topic}-value", Schema(json.dumps(schema), "AVRO")
        found = self._ask(lambda: self._client.lookup_schema(subject, new))
        number = (
            found.schema_id
            if found
            else self._ask(lambda: self._client.register_schema(subject, new))
        )
        if number is None:
            raise ConfigError(f"{self._name} gave no id for the schema of {subject}")
        return id_frame(number)

    def _version(self, subject: str, number: int) -> Any:
        return self._ask(lambda: self._client.get_version(subject, number, deleted=True))

    def _written_out(self, schema: Any) -> Any:
        """Define each referenced type where it is first used, and so only once in a diamond."""
        definitions: dict[str, Any] = {}
        seen, pending = set(), list(schema.references or ())
        try:
            while pending:
                reference = pending.pop()
                if (key := (reference.subject, reference.version)) in seen:
                    continue
                seen.add(key)
                if len(seen) > MAX_REFERENCES or not (found := self._version(*key)):
                    raise UnusableSchema
                definition = _avro_of(found.schema)
                definitions.setdefault(_full_name(definition, ""), definition)
                pending += found.schema.references or ()
            return _define(_avro_of(schema), "", definitions)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise UnusableSchema from None

    def _ask(self, request: Callable[[], Answer], may_lack_path: bool = False) -> Answer | None:
        """None only if the registry itself says that it has no such thing; a proxy's 404 is not."""
        try:
            return request()
        except SchemaRegistryError as error:
            status, code = error.http_status_code, error.error_code
            lacks_path = may_lack_path and code != SchemaRegistryError.UNKNOWN
            if status == 404 and (code in _NOT_FOUND_CODES or lacks_path):
                return None
            if status in (401, 403):
                raise ConfigError(
                    f"{self._name} refused access (HTTP {status}); "
                    "check the credentials under [source.registry]"
                ) from None
            if status in (409, 422):
                raise ConfigError(f"{self._name} refused: {error.error_message}") from None
            cause = f"HTTP {status}" + ("; is the URL right?" if status == 404 else "")
        except Exception as error:  # of the network, of TLS, of OAuth, or an answer that is no JSON
            cause = f"{type(error).__name__}: {_CREDENTIALS.sub('', str(error))[:200]}"
        raise Unavailable(f"{self._name} is not answering ({cause})")


def _avro_of(schema: Any) -> Any:
    if schema.schema_type not in (None, "AVRO"):
        raise UnusableSchema
    return json.loads(schema.schema_str)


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
