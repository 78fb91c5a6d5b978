"""The tables that say where events come from, and which part of them is the label."""

from typing import Annotated, Literal

from msgspec import Meta

from streamgrad.config.section import Names, Section, TopicName

LabelValue = str | int | float | bool


class Source(Section, frozen=True, kw_only=True):
    topic: TopicName | Annotated[tuple[TopicName, ...], Meta(min_length=1)]
    format: Literal["avro", "json"] = "avro"
    schema: str | None = None  # a path, or the schema's own JSON
    stop_after_rejects: Annotated[int, Meta(ge=0)] = 1000

    @property
    def topics(self) -> Names:
        return (self.topic,) if isinstance(self.topic, str) else tuple(dict.fromkeys(self.topic))


class Files(Section, frozen=True, kw_only=True):
    """What cannot be told from a delimited file itself."""

    names: Names = ()
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None


class Label(Section, frozen=True, kw_only=True):
    field: str
    positive: LabelValue | tuple[LabelValue, ...] = ()
    negative: LabelValue | tuple[LabelValue, ...] = ()
    weight: str | None = None
    negatives_kept: Annotated[float, Meta(gt=0, le=1)] = 1.0

    def __post_init__(self) -> None:
        if self.negative != () and self.positive == ():
            raise ValueError("negative is named, so name positive too")
