"""The [label] table."""

from typing import Annotated

from msgspec import Meta

from streamgrad.config.conditions import Condition, parse_comparison, parse_filter
from streamgrad.config.delay import parse_delay
from streamgrad.config.section import Names, Section

LabelValue = str | int | float | bool


class Label(Section, frozen=True, kw_only=True):
    """Which events are examples to learn from, and what their outcome is."""

    field: str
    positive: LabelValue | tuple[LabelValue, ...] = ()
    negative: LabelValue | tuple[LabelValue, ...] = ()
    positive_if: str | None = None  # a comparison, such as "> 15"
    weight: str | None = None
    exposure: str | None = None  # the field with how much time, or the like, a count is of
    negatives_kept: Annotated[float, Meta(gt=0, le=1)] = 1.0
    filter: str | None = None
    id: str | None = None  # the field by which duplicates are known
    id_window: Annotated[int, Meta(ge=1, le=10_000_000)] = 10_000
    time: str | None = None  # the field with the event's own time
    delay: int | str | None = None

    def __post_init__(self) -> None:
        if self.negative != () and self.positive == ():
            raise ValueError("negative is named, so name positive too")
        if self.rule and self.positive != ():
            raise ValueError("give either positive or positive_if")
        if self.rule and self.weight == self.field:
            raise ValueError("with positive_if, the label cannot be its own weight")
        if self.exposure == self.field:
            raise ValueError("the label cannot be its own exposure")
        parse_filter(self.filter)
        parse_delay(self.delay)

    @property
    def binary_keys(self) -> list[str]:
        """The keys that are set, and that only a label of two classes can have."""
        usual = {"positive": (), "positive_if": None, "negatives_kept": 1}
        return [key for key, value in usual.items() if getattr(self, key) != value]

    @property
    def rule(self) -> Condition | None:
        return None if self.positive_if is None else parse_comparison(self.field, self.positive_if)

    @property
    def fields(self) -> Names:
        """Every field that this table reads, once each."""
        named = [
            self.field,
            self.weight,
            self.id,
            *(test.field for test in self.conditions),
            self.time,
            self.exposure,
        ]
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
