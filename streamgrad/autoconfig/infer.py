"""A config's label, features and loss, inferred from a sample of events."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamgrad.autoconfig.field_spellings import infer_spellings
from streamgrad.autoconfig.kinds import SHARE_THAT_MUST_FIT, FieldGuess, judge
from streamgrad.autoconfig.leaks import LeakCheck
from streamgrad.autoconfig.selecting import Selector, fields_with_codes
from streamgrad.autoconfig.survey import Leaf, as_number, is_missing, leaves, survey
from streamgrad.config import MAX_FIELDS, Features, Label, LabelValue, Learning
from streamgrad.config.conditions import parse_filter, split_comparison
from streamgrad.config.join import LOGGED_FIELD
from streamgrad.config.model import usual_loss
from streamgrad.errors import ConfigError, DataError, listed, near_match
from streamgrad.events.cells import Cells, text_cells
from streamgrad.events.request import fold
from streamgrad.events.values.columns import IN_ORDER, numbers_in, trend_of
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.vocabulary import NO_NUMBER_WORDS, TRUTHS
from streamgrad.reports.verdict import absence_as_class

_TRUTHS: dict[Any, float] = {**TRUTHS, 1: 1, 0: 0, -1: 0}
_POSITIVE_WORDS = {"pos", "positive", "success", "accepted", "won", *filter(TRUTHS.get, TRUTHS)}
_NEGATIVE_WORDS = {"neg", "negative", "none", *(word for word in TRUTHS if not TRUTHS[word])}
_LEAK = "gives the label away"
_DELETED = "__deleted"  # marks a delete once Debezium's envelope has been flattened


@dataclass(frozen=True, kw_only=True)
class Inferred:
    """The notes are sentences for comments. They quote the data, so they may hold any character."""

    label: Label
    features: Features
    model: Learning
    label_notes: tuple[str, ...] = ()
    feature_notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _LabelGuess:
    label: Label
    binary: bool
    labels: Mapping[int, float]  # by row, where usable
    note: str


def infer_config(
    events: Sequence[Mapping[str, Any]],
    label: str,
    filter: str | None = None,
    id: str | None = None,
    date_order: str | None = None,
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
    target = (
        _compare_label(events, named) if named.rule else _read_label(label_leaf, named, len(events))
    )
    # In a Debezium envelope, the rest only describes the row.
    prefix = "after." if named.change_field in fields else ""
    unused = {named.id, _DELETED, LOGGED_FIELD}
    guesses = {
        path: judge(leaf)
        for path, leaf in fields.items()
        if path.startswith(prefix) and path not in unused
    }
    if not guesses:
        raise DataError(f'the events have no field but the label "{label_leaf.path}"')

    labels = target.labels
    check = LeakCheck(labels, target.binary)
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
        {named.field: ()} if _words_as_class(label_leaf) else {}
    )
    # A condition is read as its field is, and must select what it did here.
    spellings["loose"] = tuple(path for path in spellings["loose"] if path not in named.fields)
    features = replace(features, **spellings | {"missing": spellings["missing"] | with_codes})
    label_notes = [target.note]
    if unusable := len(events) - len(labels):
        label_notes.append(f"{unusable:,} of {len(events):,} sampled events have no usable label.")
    return Inferred(
        label=replace(target.label, time=_event_time(fields, features)),
        features=features,
        model=Learning(loss=usual_loss("binary" if target.binary else "quantity")),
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
    field, comparison = (label, None) if is_field else split_comparison(label)
    if _DELETED in paths:
        filter = " and ".join([f"{_DELETED} != true", *([filter] if filter else [])])
    try:
        for condition in parse_filter(filter):
            if condition.field not in paths:
                raise _no_field(condition.field, paths, "a filter")
        return Label(
            field=_find_field(field, paths, "the label"),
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


def _compare_label(events: Sequence[Mapping[str, Any]], label: Label) -> _LabelGuess:
    _, cells, bounds, _ = Selector(label).cells_of(events)
    lasts = {
        row: cells[end - 1] for row, (start, end) in enumerate(pairwise(bounds)) if start < end
    }
    labels = {row: float(cell["value"]) for row, cell in lasts.items() if cell["field"] == 0}
    if not labels:
        raise DataError(f'no sampled value of "{label.field}" can be compared: {label.positive_if}')
    return _classes(label, labels)


def _classes(label: Label, labels: Mapping[int, float], advice: str = "") -> _LabelGuess:
    share = sum(labels.values()) / len(labels)
    return _LabelGuess(label, True, labels, f"{share:.1%} of the sample is positive.{advice}")


def _by_row(leaf: Leaf, numbers: Mapping[Any, float]) -> dict[int, float]:
    placed = zip(leaf.node.rows, leaf.node.values, strict=True)
    return {row: numbers[value] for row, value in placed if value in numbers}


def _read_label(leaf: Leaf, label: Label, events: int) -> _LabelGuess:
    name = leaf.path
    if leaf.repeated and len(set(leaf.node.rows)) < len(leaf.node.rows):
        raise DataError(
            f'the label "{name}" has several values in one event; it needs just one. If the data '
            "is one JSON object that holds all the rows, write each row as an event of its own"
        )
    classes: Counter[float | str] = Counter()
    meanings: dict[Any, float | str] = {}
    words = _words_as_class(leaf)
    for value, count in (leaf.node.counts + words).items():
        is_blank = str(value).strip().lower() in NO_NUMBER_WORDS and len(leaf.node.counts) > 2
        if value in words or not (is_missing(value) or is_blank):
            number = as_number(value)
            meanings[value] = (
                str(value).strip().casefold().rstrip(".") if number is None else number
            )
            classes[meanings[value]] += count
    if not classes:
        raise DataError(f'the label "{name}" is empty in every sampled event')
    if len(classes) == 1 and events - classes.total() > events / 100:
        raise DataError(absence_as_class(name, events - classes.total()))

    # A stray value, such as a repeated header or a total, is a reject and not a class.
    total = classes.total()
    allowed_strays = max((1 - SHARE_THAT_MUST_FIT) * total, total >= 5)
    quantities = {value: y for value, y in meanings.items() if isinstance(y, float)}
    mostly_numbers = total - sum(classes[y] for y in set(quantities.values())) <= allowed_strays
    pair = [meaning for meaning, _ in classes.most_common(2)]
    strays = total - sum(classes[meaning] for meaning in pair)
    in_pair = {value: meaning for value, meaning in meanings.items() if meaning in pair}
    standard = all(y in _TRUTHS and not str(v).strip().endswith(".") for v, y in in_pair.items())
    if mostly_numbers and len(set(quantities.values())) > 2:
        is_pair = standard and strays <= min(3, total / 100)
    else:
        is_pair = len(pair) == 2 and strays <= allowed_strays

    if standard and (len(pair) == 1 or (is_pair and _TRUTHS[pair[0]] != _TRUTHS[pair[1]])):
        truths = {value: _TRUTHS[meaning] for value, meaning in in_pair.items()}
        return _classes(label, _by_row(leaf, truths))
    if is_pair:
        return _named_pair(leaf, label, in_pair, common=pair[0], rare=pair[1])
    if mostly_numbers and quantities:
        low, high = min(quantities.values()), max(quantities.values())
        note = f"A quantity: {low:g} to {high:g} in the sample."
        return _LabelGuess(label, False, _by_row(leaf, quantities), note)
    shown = listed([str(value).strip()[:20] for value in meanings])
    raise DataError(
        f'the label "{name}" has {len(classes):,} value(s) in the sample ({shown}), not two, and '
        f"is not a number; name the outcome, as in --label '{name} = VALUE'"
    )


def _words_as_class(leaf: Leaf) -> Counter[str]:
    """Beside just one other word, such as "fraud", "none" is the second class."""
    node = leaf.node
    only = str(next(iter(node.counts))).strip().lower() if len(node.counts) == 1 else "1"
    if only in _TRUTHS or as_number(only) is not None:
        return Counter()
    return Counter(
        v for v in node.values if isinstance(v, str) and v.strip().lower() in ("none", "na")
    )


def _named_pair(
    leaf: Leaf,
    label: Label,
    meanings: Mapping[Any, float | str],
    common: float | str,
    rare: float | str,
) -> _LabelGuess:
    if isinstance(common, float) and isinstance(rare, float):
        positive: float | str = max(common, rare)
    else:
        positive = common if common in _POSITIVE_WORDS or rare in _NEGATIVE_WORDS else rare
    truths = {value: float(meaning == positive) for value, meaning in meanings.items()}

    def spellings(truth: float) -> LabelValue | tuple[LabelValue, ...]:
        values = [value for value in truths if truths[value] == truth]
        named = tuple(
            dict.fromkeys(v if type(v) in (int, float) else str(v).strip() for v in values)
        )
        return named[0] if len(named) == 1 else named

    label = replace(label, positive=spellings(1), negative=spellings(0))
    return _classes(
        label, _by_row(leaf, truths), " Swap the two values to predict the other outcome."
    )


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
