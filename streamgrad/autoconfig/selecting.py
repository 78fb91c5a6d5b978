"""Applies a [label] table to sampled events, just as learning will."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, TypeVar

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import Features, Label
from streamgrad.config.conditions import parse_filter
from streamgrad.errors import ConfigError
from streamgrad.events.cells import Cells
from streamgrad.events.paths import FieldTree
from streamgrad.events.reasons import SKIPPED
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.vocabulary import MISSING_WORDS
from streamgrad.features.stages.examples import Examples

Event = TypeVar("Event", bound=Mapping[str, Any])


def filter_only(filter: str | None) -> Label | None:
    try:
        conditions = parse_filter(filter)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    return Label(field=conditions[0].field, filter=filter) if conditions else None


def fields_with_codes(label: Label) -> dict[str, tuple[str, ...]]:
    """For `features.missing`: a condition such as region = "NA" shows that word to be a value."""
    return {
        test.field: ()
        for test in [*label.conditions, *filter(None, [label.rule])]
        if any(type(value) is str and value.lower() in MISSING_WORDS for value in test.values)
    }


class Selector(Examples):
    def __init__(self, label: Label, fields: Sequence[str] | None = None) -> None:
        """The label's field comes first, unless `fields` says otherwise."""
        self._fields = fields or label.fields
        features = Features(categorical=tuple(self._fields), missing=dict(fields_with_codes(label)))
        super().__init__(label, self._fields, readings_of(self._fields, features), warns=False)

    def cells_of(self, events: Sequence[Mapping[str, Any]]) -> Cells:
        return self.apply(JsonDecoder(FieldTree(self._fields)).decode(encode_json(events)))

    def among(self, events: Sequence[Event]) -> list[Event]:
        return list(compress(events, self.cells_of(events).status != SKIPPED))
