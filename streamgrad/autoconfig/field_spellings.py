"""How each field spells its values, judged by a sample: `missing`, `loose` and their like."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from streamgrad.autoconfig.kinds import FieldGuess
from streamgrad.autoconfig.survey import Leaf, Node
from streamgrad.config import Features
from streamgrad.errors import DataError
from streamgrad.events.values.categories import categories_of
from streamgrad.events.values.field_rules import readings_of
from streamgrad.events.values.times import ANY_ORDER, DAY_FIRST, EITHER_ORDER, MONTH_FIRST
from streamgrad.events.values.vocabulary import MISSING_WORDS, NULL_MARKS, TRUTHS
from streamgrad.files.date_order import order_shown, read_texts_both_ways

_VALUES_COMPARED = 2000
_CODE = re.compile(r"[A-Z][A-Z0-9]{1,4}")
_VERSION = re.compile(r"\d+\.\d+")  # after 1.9 comes 1.10, which is not 1.1


def infer_spellings(
    fields: Mapping[str, Leaf], guesses: Mapping[str, FieldGuess], date_order: str | None
) -> dict[str, Any]:
    """The keys under [features] that say how to read the fields that have guesses."""
    nodes = {path: fields[path].node for path in guesses}
    categories = [path for path, guess in guesses.items() if guess.kind == "categorical"]
    quantities = [path for path, guess in guesses.items() if guess.kind in ("numeric", "time")]
    missing = {path: (*nodes[path].no_number_words, *guesses[path].markers) for path in quantities}
    in_quantities = {word for words in missing.values() for word in words}
    missing = {path: words for path, words in missing.items() if words}
    for path in guesses.keys() - set(quantities):
        if (words := _missing_words(nodes[path], in_quantities)) is not None:
            missing[path] = words
    formats = {
        path: guess.time_format or _date_order(fields[path], date_order)
        for path, guess in guesses.items()
        if guess.kind == "time"
    }
    truths = [path for path in categories if _holds_truths(nodes[path], missing.get(path, ()))]
    return {
        "truth_values": tuple(truths),
        "loose": tuple(p for p in categories if p not in truths and _may_be_loose(nodes[p])),
        "missing": {path: missing[path] for path in guesses if path in missing},
        "time_format": {path: found for path, found in formats.items() if found},
    }


def _missing_words(node: Node, in_quantities: Collection[str | int]) -> tuple[str, ...] | None:
    """Of a category or a text; None where the usual words will do."""
    words = [w for w in node.no_number_words if w.lower() in (*MISSING_WORDS, *NULL_MARKS)]
    others = [
        value for value in node.examples if isinstance(value, str) and value.strip() not in words
    ]
    is_among_codes = sum(bool(_CODE.fullmatch(v.strip())) for v in others) > len(others) / 2

    def is_a_value(word: str) -> bool:
        if word.lower() not in ("na", "none") or not others:
            return False
        fits = word.lower() == "none" or (word == "NA" and is_among_codes)
        return node.has_blanks or (fits and word not in in_quantities)

    marks = tuple(word for word in words if not is_a_value(word))
    return marks if words else None


def _holds_truths(node: Node, missing: Collection[str | int]) -> bool:
    """Both words of a pair, such as t and f, or one alone: n and f may be near and far."""
    if len(node.counts) > 3 * len(TRUTHS):
        return False
    words = {str(v).strip().lower() for v in node.counts if str(v).strip() not in missing}
    pairs = [set(pair) for pair in zip(*[iter(TRUTHS)] * 2, strict=True)]
    whole = set().union(*(pair for pair in pairs if pair <= words))
    return bool(words) and words <= TRUTHS.keys() and (len(words) == 1 or words == whole)


def _may_be_loose(node: Node) -> bool:
    """Unless that would merge values that seem to differ on purpose, as a and A do."""
    texts = [v.strip() for v, _ in node.counts.most_common(_VALUES_COMPARED) if isinstance(v, str)]
    if any(map(_VERSION.fullmatch, texts)):
        return False
    merged: dict[int, dict[int, str]] = defaultdict(dict)
    for text, loose, exact in zip(
        texts, _categories(texts, True), _categories(texts, False), strict=True
    ):
        merged[loose][exact] = text
    return all(
        len(text) > 2 and text in (text.lower(), text.upper(), text.title(), text.capitalize())
        for group in merged.values()
        if len(group) > 1
        for text in group.values()
    )


def _categories(texts: Sequence[str], is_loose: bool) -> list[int]:
    features = Features(categorical=("field",), loose=("field",) * is_loose)
    return categories_of(readings_of(["field"], features), 0, texts)


def _date_order(leaf: Leaf, given: str | None) -> str | None:
    texts = [value for value in leaf.node.counts if isinstance(value, str)]
    times = read_texts_both_ways(texts)
    if (times[DAY_FIRST] == times[MONTH_FIRST]).all():
        return None
    order = given or order_shown(times)
    for at in np.flatnonzero(times[ANY_ORDER] == EITHER_ORDER)[: int(order is None)].tolist():
        raise DataError(
            f'the field "{leaf.path}": "{texts[at]}" may start with the day or the month; '
            "add --date-order dmy or --date-order mdy"
        )
    return order
