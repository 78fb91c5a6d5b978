"""A Confluent-style schema registry, through confluent-kafka's client."""

import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from cachetools import TTLCache
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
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


class Registry(ABC):
    """Raises Unavailable while the registry is down, and ConfigError if it refuses us."""

    schema_type: str
    schema_form: str | None = None  # in which it is to give schemas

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

    @abstractmethod
    def assembled(self, text: str, referenced: dict[str, str]) -> Any:
        """A schema as JSON values, whole with those that it refers to by these names."""

    @abstractmethod
    def to_register(self, schema: Any) -> Schema:
        """It may first register those that it refers to."""

    def schema_of(self, frame: bytes) -> Any:
        """The schema that a frame names, with its references written out; None if there is none."""
        if not is_registry_frame(frame) or frame in self._unknown:
            return None
        if len(frame) != ID_FRAME_BYTES:
            guid = str(uuid.UUID(bytes=frame[1:]))
            # An older registry has no such path at all.
            found = self._ask(
                lambda: self._client.get_schema_by_guid(guid, self.schema_form), may_lack_path=True
            )
        elif (number := int.from_bytes(frame[1:], signed=True)) > 0:
            found = self._ask(lambda: self._client.get_schema(number, fmt=self.schema_form))
        else:
            return None
        if found is None:
            self._unknown[frame] = True
        return found and self._written_out(found)

    def versions(self, topic: str) -> Iterator[tuple[bytes, Any]]:
        """The frames and usable schemas of a topic's subject, newest first."""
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
        return id_frame(self._register(f"{topic}-value", self.to_register(schema)))

    def reference(self, name: str, schema: Schema) -> SchemaReference:
        """Register a schema that others refer to, under its name."""
        self._register(name, schema)
        found: Any = self._ask(lambda: self._client.lookup_schema(name, schema))
        return SchemaReference(name, name, found.version)

    def _register(self, subject: str, new: Schema) -> int:
        found = self._ask(lambda: self._client.lookup_schema(subject, new))
        number = (
            found.schema_id
            if found
            else self._ask(lambda: self._client.register_schema(subject, new))
        )
        if number is None:
            raise ConfigError(f"{self._name} gave no id for the schema of {subject}")
        return number

    def _version(self, subject: str, number: int) -> Any:
        return self._ask(lambda: self._client.get_version(subject, number, True, self.schema_form))

    def _written_out(self, schema: Any) -> Any:
        referenced: dict[str, str] = {}
        seen, pending = set(), list(schema.references or ())
        try:
            while pending:
                reference = pending.pop()
                if (key := (reference.subject, reference.version)) in seen:
                    continue
                seen.add(key)
                if len(seen) > MAX_REFERENCES or not (found := self._version(*key)):
                    raise UnusableSchema
                referenced.setdefault(reference.name, self._text_of(found.schema))
                pending += found.schema.references or ()
            return self.assembled(self._text_of(schema), referenced)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise UnusableSchema from None

    def _text_of(self, schema: Any) -> str:
        if (schema.schema_type or "AVRO") != self.schema_type:
            raise UnusableSchema
        return str(schema.schema_str)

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
