"""A config's label, features and loss, inferred from a sample of events."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamgrad.config import MAX_FIELDS, Features, Label, LabelValue, Learning
from streamgrad.errors import DataError, near_match
from streamgrad.offline.avro_schema import infer_schema
from streamgrad.offline.kinds import SHARE_THAT_MUST_FIT, Verdict, judge
from streamgrad.offline.leaks import LeakCheck
from streamgrad.offline.survey import Leaf, as_number, is_missing, leaves, survey

__all__ = ["Inferred", "infer_config", "infer_schema"]

NAMES_IN_A_NOTE = 8

_TRUTHS: dict[object, float] = {"true": 1, "yes": 1, "false": 0, "no": 0, 1: 1, 0: 0, -1: 0}
_POSITIVE_WORDS = {"y", "t", "yes", "true", "on", "pos", "positive", "success", "accepted", "won"}
_NEGATIVE_WORDS = {"n", "f", "no", "false", "off", "neg", "negative"}
_LEAK = "gives the label away"


@dataclass(frozen=True, kw_only=True)
class Inferred:
    """The notes are sentences for comments. They quote the data, so they may hold any character."""

    label: Label
    features: Features
    model: Learning
    label_notes: tuple[str, ...] = ()
    feature_notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Target:
    label: Label
    binary: bool
    numbers: Mapping[Any, float]  # what each usable value of the label stands for
    note: str


def infer_config(events: Sequence[Mapping[str, Any]], label: str) -> Inferred:
    """Choose the loss, and the kind of each field.

    >>> events = [{"price": "9.5", "zip": "02139", "Sold": "no"}, {"price": "3", "Sold": "yes"}]
    >>> inferred = infer_config(events, "sold")
    >>> inferred.label.field, inferred.features.numeric, inferred.features.categorical
    ('Sold', ('price',), ('zip',))
    """
    fields = {leaf.path: leaf for leaf in leaves(survey(events))}
    label_leaf = fields.pop(_find_label(label, list(fields)))
    target = _read_label(label_leaf)
    prefix = _envelope_prefix(events[0], label_leaf.path)
    verdicts = {path: judge(leaf) for path, leaf in fields.items() if path.startswith(prefix)}
    if not verdicts:
        raise DataError(f'the events have no field but the label "{label_leaf.path}"')

    placed = zip(label_leaf.node.rows, label_leaf.node.values, strict=True)
    labels = {row: target.numbers[value] for row, value in placed if value in target.numbers}
    check = LeakCheck(labels, target.binary)
    for path, verdict in verdicts.items():
        leaf = fields[path]
        testable = not (verdict.left_out or leaf.repeated)
        if testable and check.gives_away(leaf.node, verdict.kind == "numeric"):
            verdicts[path] = verdict._replace(left_out=_LEAK)

    features, feature_notes = _choose_features(verdicts)
    label_notes = [target.note]
    if unusable := len(events) - len(labels):
        label_notes.append(f"{unusable:,} of {len(events):,} sampled events have no usable label.")
    return Inferred(
        label=target.label,
        features=features,
        model=Learning(loss="logistic" if target.binary else "squared"),
        label_notes=tuple(label_notes),
        feature_notes=feature_notes,
    )


def _find_label(label: str, paths: Sequence[str]) -> str:
    alike = [path for path in paths if path.strip().casefold() == label.strip().casefold()]
    if alike:
        return label if label in alike else alike[0]
    nested = [path for path in paths if path.endswith(f".{label}")]
    hint = f'; did you mean "{nested[-1]}"?' if nested else near_match(label, paths)
    listed = f"; the fields are {_quoted(paths)}" if paths else ""
    raise DataError(f'the data has no field "{label}" to use as the label{hint or listed}')


def _envelope_prefix(event: Mapping[str, Any], label: str) -> str:
    """Where the row lies in a Connect or Debezium envelope; the rest only describes it."""
    prefix = ""
    if label.startswith("payload.") and "schema" in event:
        prefix, event = "payload.", event.get("payload") or {}
    if label.startswith(f"{prefix}after.") and isinstance(event, Mapping) and "op" in event:
        prefix += "after."
    return prefix


def _read_label(leaf: Leaf) -> _Target:
    name = leaf.path
    if leaf.repeated and len(set(leaf.node.rows)) < len(leaf.node.rows):
        raise DataError(f'the label "{name}" has several values in one event; it needs just one')
    classes: Counter[float | str] = Counter()
    meanings: dict[Any, float | str] = {}
    for value, count in leaf.node.counts.items():
        if not is_missing(value):
            number = as_number(value)
            meanings[value] = (
                str(value).strip().casefold().rstrip(".") if number is None else number
            )
            classes[meanings[value]] += count
    if not classes:
        raise DataError(f'the label "{name}" is empty in every sampled event')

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
        return _Target(Label(field=name), True, truths, _balance(leaf, truths))
    if is_pair:
        return _named_pair(leaf, in_pair, common=pair[0], rare=pair[1])
    if mostly_numbers and quantities:
        low, high = min(quantities.values()), max(quantities.values())
        note = f"A quantity: {low:g} to {high:g} in the sample."
        return _Target(Label(field=name), False, quantities, note)
    shown = _quoted([str(value).strip()[:20] for value in meanings])
    raise DataError(
        f'the label "{name}" has {len(classes):,} value(s) in the sample ({shown}), not two, and '
        'is not a number; write a config that names the outcome with positive = "..." under [label]'
    )


def _named_pair(
    leaf: Leaf, meanings: Mapping[Any, float | str], common: float | str, rare: float | str
) -> _Target:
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

    label = Label(field=leaf.path, positive=spellings(1), negative=spellings(0))
    note = f"{_balance(leaf, truths)} Swap the two values to predict the other outcome."
    return _Target(label, True, truths, note)


def _balance(leaf: Leaf, truths: Mapping[Any, float]) -> str:
    counts = leaf.node.counts
    share = sum(counts[value] * y for value, y in truths.items()) / sum(
        map(counts.__getitem__, truths)
    )
    return f"{share:.1%} of the sample is positive."


def _choose_features(verdicts: Mapping[str, Verdict]) -> tuple[Features, tuple[str, ...]]:
    kept = [path for path, verdict in verdicts.items() if not verdict.left_out]
    action = "Left out" if kept else "Kept for want of other fields"
    by_reason = defaultdict(list)
    for path, verdict in verdicts.items():
        if verdict.left_out:
            by_reason[verdict.left_out].append(path)
    notes = [f"{action} ({reason}): {_quoted(paths)}." for reason, paths in by_reason.items()]
    notes += [f'"{path}" {verdicts[path].remark}.' for path in kept if verdicts[path].remark]
    kept = kept or list(verdicts)
    if len(kept) > MAX_FIELDS:
        raise DataError(f"the events have {len(kept):,} fields; the limit is {MAX_FIELDS:,}")

    def of_kind(kind: str) -> tuple[str, ...]:
        return tuple(path for path in kept if verdicts[path].kind == kind)

    features = Features(
        numeric=of_kind("numeric"),
        categorical=of_kind("categorical"),
        text=of_kind("text"),
        time=of_kind("time"),
    )
    return features, tuple(notes)


def _quoted(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_IN_A_NOTE:,} more" if names[NAMES_IN_A_NOTE:] else ""
    return ", ".join(f'"{name}"' for name in names[:NAMES_IN_A_NOTE]) + more
