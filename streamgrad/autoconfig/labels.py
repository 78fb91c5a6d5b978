"""What a label is, judged by its values."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from streamgrad.autoconfig.kinds import SHARE_THAT_MUST_FIT
from streamgrad.autoconfig.selecting import Selector
from streamgrad.autoconfig.survey import Leaf, as_number, is_missing
from streamgrad.config import Label, LabelValue
from streamgrad.config.model import LabelKind
from streamgrad.errors import DataError, listed
from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.events.values.vocabulary import MISSING_WORDS, NO_NUMBER_WORDS, TRUTHS
from streamgrad.reports.verdict import absence_as_class

_TRUTHS: dict[Any, float] = {**TRUTHS, 1: 1, 0: 0, -1: 0}
_POSITIVE_WORDS = {"pos", "positive", "success", "accepted", "won", *filter(TRUTHS.get, TRUTHS)}
_NEGATIVE_WORDS = {"neg", "negative", "none", *(word for word in TRUTHS if not TRUTHS[word])}


@dataclass(frozen=True)
class LabelGuess:
    label: Label
    kind: LabelKind
    labels: Mapping[int, float]  # by row, where usable
    note: str
    missing: tuple[str, ...] | None = None  # its own words for no value


def compare_label(events: Sequence[Mapping[str, Any]], label: Label) -> LabelGuess:
    _, cells, bounds, _ = Selector(label).cells_of(events)
    lasts = {
        row: cells[end - 1] for row, (start, end) in enumerate(pairwise(bounds)) if start < end
    }
    labels = {row: float(cell["value"]) for row, cell in lasts.items() if cell["field"] == 0}
    if not labels:
        raise DataError(f'no sampled value of "{label.field}" can be compared: {label.positive_if}')
    return _two_classes(label, labels)


def _two_classes(label: Label, labels: Mapping[int, float], advice: str = "") -> LabelGuess:
    share = sum(labels.values()) / len(labels)
    return LabelGuess(label, "binary", labels, f"{share:.1%} of the sample is positive.{advice}")


def _by_row(leaf: Leaf, numbers: Mapping[Any, float]) -> dict[int, float]:
    placed = zip(leaf.node.rows, leaf.node.values, strict=True)
    return {row: numbers[value] for row, value in placed if value in numbers}


def guess_label(leaf: Leaf, label: Label, events: int) -> LabelGuess:
    name = leaf.path
    if leaf.repeated and len(set(leaf.node.rows)) < len(leaf.node.rows):
        raise DataError(
            f'the label "{name}" has several values in one event; it needs just one. If the data '
            "is one JSON object that holds all the rows, write each row as an event of its own"
        )
    classes: Counter[float | str] = Counter()
    meanings: dict[Any, float | str] = {}
    words = words_as_class(leaf)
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
        return _two_classes(label, _by_row(leaf, truths))
    # Python writes no value as "None", but in lower case it is a third word.
    has_third = not (words or mostly_numbers) and leaf.node.values.count("none") > allowed_strays
    if is_pair and not has_third:
        return _named_pair(leaf, label, in_pair, common=pair[0], rare=pair[1])
    if mostly_numbers and quantities:
        low, high = min(quantities.values()), max(quantities.values())
        note = f"A quantity: {low:g} to {high:g} in the sample."
        return LabelGuess(label, "quantity", _by_row(leaf, quantities), note)
    if is_pair or 2 < len(classes) <= min(MAX_CLASSES, total / 2):
        return _many_classes(leaf, label, meanings)
    shown = listed([str(value).strip()[:20] for value in meanings])
    raise DataError(
        f'the label "{name}" has {len(classes):,} value(s) in the sample ({shown}), so it is '
        f"neither classes nor a number; name the outcome, as in --label '{name} = VALUE'"
    )


def words_as_class(leaf: Leaf) -> Counter[str]:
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
) -> LabelGuess:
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
    return _two_classes(
        label, _by_row(leaf, truths), " Swap the two values to predict the other outcome."
    )


def _many_classes(leaf: Leaf, label: Label, meanings: Mapping[Any, float | str]) -> LabelGuess:
    """Among words, "none" is a class like any other."""
    nones = {
        v: "none" for v in leaf.node.values if isinstance(v, str) and v.strip().lower() == "none"
    }
    meanings = {**meanings, **nones}
    numbers = {meaning: number for number, meaning in enumerate(dict.fromkeys(meanings.values()))}
    labels = _by_row(leaf, {value: numbers[meaning] for value, meaning in meanings.items()})
    note = f"{len(numbers)} classes in the sample: {listed([str(name)[:20] for name in numbers])}."
    missing = tuple(word for word in MISSING_WORDS if word != "none") if nones else None
    return LabelGuess(label, "classes", labels, note, missing)
