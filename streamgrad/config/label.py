"""The tables that say where events come from, and which part of them is the label."""

import json
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from streamgrad.config.conditions import Condition, parse_comparison, parse_filter
from streamgrad.config.section import Names, Section, TopicName
from streamgrad.errors import ConfigError

LabelValue = str | int | float | bool
Framing = Literal["bare", "confluent", "single-object"]

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Source(Section, frozen=True, kw_only=True):
    topic: TopicName | Annotated[tuple[TopicName, ...], Meta(min_length=1)]
    format: Literal["avro", "json"] = "avro"
    schema: str | None = None  # a path, or the schema's own JSON
    registry: str | dict[str, str | int | float | bool] | None = None  # a URL, or client settings
    framing: Framing | None = None
    stop_after_rejects: Annotated[int, Meta(ge=0)] = 1000

    def __post_init__(self) -> None:
        if isinstance(self.registry, dict) and not isinstance(self.registry.get("url"), str):
            raise ValueError('registry has no url; add url = "https://..."')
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


class Files(Section, frozen=True, kw_only=True):
    """What cannot be told from a delimited file itself."""

    names: Names = ()
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


class Label(Section, frozen=True, kw_only=True):
    """Which events are examples to learn from, and what their outcome is."""

    field: str
    positive: LabelValue | tuple[LabelValue, ...] = ()
    negative: LabelValue | tuple[LabelValue, ...] = ()
    positive_if: str | None = None  # a comparison, such as "> 15"
    weight: str | None = None
    negatives_kept: Annotated[float, Meta(gt=0, le=1)] = 1.0
    filter: str | None = None
    id: str | None = None  # the field by which duplicates are known
    id_window: Annotated[int, Meta(ge=1, le=10_000_000)] = 10_000

    def __post_init__(self) -> None:
        if self.negative != () and self.positive == ():
            raise ValueError("negative is named, so name positive too")
        if self.rule and self.positive != ():
            raise ValueError("give either positive or positive_if")
        if self.rule and self.weight == self.field:
            raise ValueError("with positive_if, the label cannot be its own weight")
        parse_filter(self.filter)

    @property
    def rule(self) -> Condition | None:
        return None if self.positive_if is None else parse_comparison(self.field, self.positive_if)

    @property
    def fields(self) -> Names:
        """Every field that this table reads, once each."""
        named = [self.field, self.weight, self.id, *(test.field for test in self.conditions)]
        return tuple(name for name in dict.fromkeys(named) if name is not None)

    @property
    def row_path(self) -> str | None:
        """Where the row is, if the label lies in one of Debezium's change events."""
        paths = ("after", "payload.after")
        return next((path for path in paths if self.field.startswith(f"{path}.")), None)

    @property
    def change_field(self) -> str | None:
        """Where Debezium says what kind of change an event is."""
        return self.row_path and self.row_path.replace("after", "op")

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """What an example must meet. A delete, a truncation or a message has no row."""
        changes = (
            [Condition(self.change_field, "not in", tuple("dtm"))] if self.change_field else []
        )
        return (*changes, *parse_filter(self.filter))
