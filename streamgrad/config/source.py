"""The [source] table: where events come from, and how they are written."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from streamgrad.config.section import Names, Section, TopicName
from streamgrad.errors import ConfigError

Format = Literal["avro", "json", "protobuf"]
KEY_FIELD, TIMESTAMP_FIELD, HEADER_PREFIX = "$key", "$timestamp", "$headers."
Framing = Literal["bare", "confluent", "single-object"]
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Source(Section, frozen=True, kw_only=True):
    topic: TopicName | Annotated[tuple[TopicName, ...], Meta(min_length=1)]
    former_topics: tuple[TopicName, ...] = ()  # those that the model has read until now
    format: Format = "avro"
    schema: str | None = None  # a path, or the schema's own JSON
    message: str | None = None  # of Protobuf: the events' type, if the schema has several
    registry: str | dict[str, str | int | float | bool] | None = None  # a URL, or client settings
    framing: Framing | None = None
    stop_after_rejects: Annotated[int, Meta(ge=0)] = 1000

    def __post_init__(self) -> None:
        if isinstance(self.registry, dict) and not isinstance(self.registry.get("url"), str):
            raise ValueError('registry has no url; add url = "https://..."')
        if self.message and self.format != "protobuf":
            raise ValueError('message needs format = "protobuf"')
        if self.framing == "single-object" and self.format == "protobuf":
            raise ValueError('framing = "single-object" is for Avro')
        if self.framing == "confluent" and self.registry is None:
            raise ValueError('framing = "confluent" needs registry = "URL"')
        if self.framing not in (None, "confluent") and self.registry is not None:
            raise ValueError(f'framing = "{self.framing}" has no use for a registry; drop one')

    @property
    def topics(self) -> Names:
        return (self.topic,) if isinstance(self.topic, str) else tuple(dict.fromkeys(self.topic))

    def avro_schema(self) -> Any:
        """The schema, as JSON values."""
        if self.schema is None:
            raise ConfigError(
                'Avro events need source.schema = "FILE.avsc" or source.registry = "URL"'
            )
        is_inline = is_inline_schema(self.schema)
        try:
            return parse_avsc(
                self.schema if is_inline else Path(self.schema).read_text("utf-8-sig")
            )
        except OSError as error:
            raise ConfigError(
                f"source.schema: cannot read {self.schema}: {error.strerror}"
            ) from None
        except (ValueError, RecursionError) as error:
            place = "source.schema" if is_inline else self.schema
            raise ConfigError(f"{place} is not valid JSON: {error}") from None


def is_inline_schema(schema: str) -> bool:
    """Whether `source.schema` is the schema's own JSON, and not a path."""
    return schema.lstrip().startswith(("{", "["))


def parse_avsc(text: str) -> Any:
    """JSON, with the comments that Avro's Java parser allows.

    >>> parse_avsc('{"doc": "a // b" /* why */} // the end')
    {'doc': 'a // b'}
    """
    return json.loads(_STRING_OR_COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text))


def is_message_field(name: str) -> bool:
    """Whether it is of the Kafka message, and not of the value in it."""
    return name in (KEY_FIELD, TIMESTAMP_FIELD) or name.startswith(HEADER_PREFIX)


def is_descriptor_set(path: str) -> bool:
    """Whether a schema's file is Protobuf's, whose first file's entry starts with its name."""
    if is_inline_schema(path) or not Path(path).is_file():
        return False
    return path.endswith(".proto") or bool(
        re.match(rb"(?s)\n.{1,3}\n.{1,300}?\.proto", Path(path).read_bytes())
    )
