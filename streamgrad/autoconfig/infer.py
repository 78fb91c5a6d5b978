"""A config's label, features and loss, inferred from a sample of events."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamgrad.autoconfig.field_spellings import infer_spellings
from streamgrad.autoconfig.kinds import FieldGuess, judge
from streamgrad.autoconfig.known_labels import KnownLabel
from streamgrad.autoconfig.labels import compare_label, guess_label, words_as_class
from streamgrad.autoconfig.leaks import LeakCheck
from streamgrad.autoconfig.selecting import Selector, fields_with_codes
from streamgrad.autoconfig.survey import Leaf, leaves, survey
from streamgrad.autoconfig.whole_labels import refined
from streamgrad.config import MAX_FIELDS, Features, Label, Learning, Window
from streamgrad.config.conditions import parse_filter, split_comparison
from streamgrad.config.join import OWN_FIELDS
from streamgrad.config.model import usual_loss
from streamgrad.errors import ConfigError, DataError, listed, near_match
from streamgrad.events.cells import Cells, text_cells
from streamgrad.events.request import fold
from streamgrad.events.values.columns import IN_ORDER, numbers_in, trend_of
from streamgrad.events.values.field_rules import readings_of

_LEAK = "gives the label away"
_DELETED = "__deleted"  # marks a delete once Debezium's envelope has been flattened


@dataclass(frozen=True, kw_only=True)
class Inferred:
    """The notes are sentences for comments. They quote the data, so they may hold any character."""

    label: Label
    features: Features
    model: Learning
    derived: dict[str, str] = field(default_factory=dict)
    windows: dict[str, Window] = field(default_factory=dict)
    label_notes: tuple[str, ...] = ()
    feature_notes: tuple[str, ...] = ()


def infer_config(
    events: Sequence[Mapping[str, Any]],
    label: str,
    filter: str | None = None,
    id: str | None = None,
    date_order: str | None = None,
    numbers_are_quantities: bool = False,
    known: KnownLabel | None = None,
) -> Inferred:
    """Choose the loss, and the kind of each field. `label` may be a comparison.

    >>> events = [{"price": "9.5", "zip": "02139", "Sold": "no"}, {"price": "3", "Sold": "yes"}]
    >>> inferred = infer_config(events, "sold")
    >>> inferred.label.field, inferred.features.numeric, inferred.features.categorical
    ('Sold', ('price',), ('zip',))
    """
    fields = {leaf.path: leaf for leaf in leaves(survey(events))}
    named = _name_examples(list(fields), label, filter, id)
    if named.conditions:
        events = _examples_among(events, named)
        fields = {leaf.path: leaf for leaf in leaves(survey(events))}
    label_leaf = fields.pop(_find_field(named.field, list(fields), "the label"))
    try:
        target = (
            compare_label(events, named)
            if named.rule
            else guess_label(label_leaf, named, len(events))
        )
        target = target if numbers_are_quantities else refined(target, fields)
        target = known.guess(label_leaf, named) if known and not known.accepts(target) else target
    except DataError:
        if known is None:
            raise
        target = known.guess(label_leaf, named)
    # In a Debezium envelope, the rest only describes the row.
    prefix = "after." if named.change_field in fields else ""
    unused = {named.id, _DELETED}
    guesses = {
        path: judge(leaf, target.labels)
        for path, leaf in fields.items()
        if path.startswith(prefix)
        and path not in unused
        and path.partition(".")[0] not in OWN_FIELDS
    }
    if not guesses:
        raise DataError(f'the events have no field but the label "{label_leaf.path}"')

    labels = target.labels
    check = LeakCheck(labels, target.kind == "binary")
    for path, guess in guesses.items():
        leaf = fields[path]
        testable = not (guess.left_out or leaf.repeated)
        if testable and check.gives_away(leaf.node, guess.kind == "numeric"):
            guesses[path] = guess._replace(left_out=_LEAK)

    features, feature_notes = _choose_features(guesses)
    spellings = infer_spellings(
        fields, {path: guesses[path] for path in features.fields}, date_order
    )
    with_codes = fields_with_codes(named) | (
        {named.field: ()} if words_as_class(label_leaf) else {}
    )
    with_codes |= {} if target.missing is None else {named.field: target.missing}
    # A condition is read as its field is, and must select what it did here.
    spellings["loose"] = tuple(path for path in spellings["loose"] if path not in named.fields)
    features = replace(features, **spellings | {"missing": spellings["missing"] | with_codes})
    label_notes = [target.note]
    if unusable := len(events) - len(labels):
        label_notes.append(f"{unusable:,} of {len(events):,} sampled events have no usable label.")
    return Inferred(
        label=replace(target.label, time=_event_time(fields, features)),
        features=features,
        model=Learning(family="network", loss=usual_loss(target.kind)),
        label_notes=tuple(label_notes),
        feature_notes=feature_notes,
    )


def _event_time(fields: Mapping[str, Leaf], features: Features) -> str | None:
    """The time field that rises through the sample, as that of an event's own time does."""
    for path in (path for path in features.time if not fields[path].repeated):
        texts = [
            value.isoformat() if isinstance(value, date) else str(value)
            for value in fields[path].node.examples
        ]
        data, cells = text_cells(0, texts)
        column = Cells(data, cells, np.arange(len(texts) + 1), np.zeros(len(texts), np.uint8))
        if trend_of(numbers_in(readings_of([path], features), column, 0, as_times=True)) > IN_ORDER:
            return path
    return None


def _name_examples(paths: list[str], label: str, filter: str | None, id: str | None) -> Label:
    """What the user has said of the [label] table, in the data's own spellings."""
    if not any(path.startswith("payload.") for path in paths):  # Connect's envelope is off by now
        label = label.removeprefix("payload.")
    is_field = fold(label) in map(fold, paths)
    name, comparison = (label, None) if is_field else split_comparison(label)
    if _DELETED in paths:
        filter = " and ".join([f"{_DELETED} != true", *([filter] if filter else [])])
    try:
        for condition in parse_filter(filter):
            if condition.field not in paths:
                raise _no_field(condition.field, paths, "a filter")
        return Label(
            field=_find_field(name, paths, "the label"),
            positive_if=comparison,
            filter=filter,
            id=id and _find_field(id, paths, "the id"),
        )
    except ValueError as error:
        raise ConfigError(str(error)) from None


def _find_field(name: str, paths: Sequence[str], use: str) -> str:
    if alike := [path for path in paths if fold(path) == fold(name)]:
        return name if name in alike else alike[0]
    raise _no_field(name, paths, use)


def _no_field(name: str, paths: Sequence[str], use: str) -> DataError:
    hint = near_match(name, paths)
    known = f"; the fields are {listed(paths)}" if paths else ""
    return DataError(f'the data has no field "{name}" to use as {use}{hint or known}')


def _examples_among(events: Sequence[Mapping[str, Any]], label: Label) -> list[Mapping[str, Any]]:
    if examples := Selector(label).among(events):
        return examples
    cause = f"meets the filter {label.filter}" if label.filter else "is an insert or an update"
    raise DataError(f"none of the {len(events):,} sampled events {cause}")


def _choose_features(guesses: Mapping[str, FieldGuess]) -> tuple[Features, tuple[str, ...]]:
    kept = [path for path, guess in guesses.items() if not guess.left_out]
    action = "Left out" if kept else "Kept for want of other fields"
    by_reason = defaultdict(list)
    for path, guess in guesses.items():
        if guess.left_out:
            by_reason[guess.left_out].append(path)
    notes = [f"{action} ({reason}): {listed(paths)}." for reason, paths in by_reason.items()]
    notes += [f'"{path}" {guesses[path].remark}.' for path in kept if guesses[path].remark]
    kept = kept or list(guesses)
    if len(kept) > MAX_FIELDS:
        raise DataError(f"the events have {len(kept):,} fields; the limit is {MAX_FIELDS:,}")

    def of_kind(kind: str) -> tuple[str, ...]:
        return tuple(path for path in kept if guesses[path].kind == kind)

    features = Features(
        numeric=of_kind("numeric"),
        categorical=of_kind("categorical"),
        text=of_kind("text"),
        time=of_kind("time"),
    )
    return features, tuple(notes)
