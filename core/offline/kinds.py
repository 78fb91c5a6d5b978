"""What kind of feature a field makes, judged by its values and its name."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from typing import Literal, NamedTuple

from streamgrad.formats.dates import ISO_TIME
from streamgrad.offline.survey import Leaf, Node, as_number

Kind = Literal["numeric", "categorical", "text", "time"]

SHARE_THAT_MUST_FIT = 0.98
ROWS_TO_SHOW_UNIQUENESS = 50
NO_NUMBER_WORDS = frozenset({"?", "-", "inf", "+inf", "-inf", "#n/a", "infinity"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _words("id ids uid uuid guid key pk")
_CODES = _IDS | _words(
    "code cd zip zipcode postcode postal sku ean upc isbn phone port hash no nbr number type kind "
    "category class status version group segment cluster variant partition"
)
# A whole number in a column named for one thing says which thing it is.
_THINGS = _words(
    "user customer account member client driver seller merchant vendor store shop branch item "
    "product article movie brand ad site app page device channel session order invoice ticket "
    "flight route station region zone district state country city department dept team"
)
_CALENDAR = _words("month mon day weekday dow dayofweek hour hr week quarter season")
_TIMES = _words("time timestamp ts date datetime at epoch created updated")
_TEXTS = _words("text query title description comment message body review subject summary search")
_QUANTITIES = _words(
    "count cnt num n total sum avg mean min max amount price cost fee value revenue income salary "
    "balance qty quantity size length width height weight distance duration delay time age year "
    "score rate ratio percent pct bytes ms seconds minutes hours days cents km kg per"
)
_WORDS_ENDING_IN_ID = re.compile(r"(?:paid|bid|valid|rid|acid|mid|fluid|liquid|solid|lipid|void)$")


class Verdict(NamedTuple):
    kind: Kind
    left_out: str = ""  # why the field is of no use, if it is not
    remark: str = ""


def name_words(path: str) -> list[str]:
    """
    >>> name_words("order.shipToZIP2")
    ['ship', 'to', 'zip']
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", path.rpartition(".")[2])
    return [word.lower() for word in words] or [""]


def judge(leaf: Leaf) -> Verdict:
    node, words = leaf.node, name_words(leaf.path)
    examples = node.examples
    numbers = [number for number in map(as_number, examples) if number is not None]
    if leaf.collection:
        is_vector = leaf.collection == "list" and not all(number.is_integer() for number in numbers)
        return Verdict("categorical", "lists of fractions" if is_vector else "")
    if not examples:
        # A category can hold any value that comes later; a numeric field would reject text.
        numeric = words[-1] in _QUANTITIES and words[-1] not in _TIMES
        return Verdict("numeric" if numeric else "categorical")

    others = [] if len(numbers) == len(examples) else [v for v in examples if as_number(v) is None]
    odd = [value for value in others if str(value).strip().lower() not in NO_NUMBER_WORDS]
    few_odd = len(odd) <= max(1, (1 - SHARE_THAT_MUST_FIT) * len(examples))
    if numbers and (not odd or (few_odd and len(set(numbers)) > 10)):
        verdict = _judge_numbers(node, words, numbers)
        if odd and verdict.kind == "numeric":
            return verdict._replace(remark=f'holds "{str(odd[0])[:20]}", which is not a number')
        return verdict

    times = sum(isinstance(v, date) or bool(ISO_TIME.fullmatch(str(v).strip())) for v in examples)
    if times >= SHARE_THAT_MUST_FIT * len(examples):
        return Verdict("time")
    words_a_value = sum(len(v.split()) for v in examples if isinstance(v, str)) / len(examples)
    varied = len(node.counts) > min(100, node.counts.total() / 2)
    named_as_text = words[-1] in _TEXTS
    if words_a_value >= 8 or (varied and words_a_value >= (1.2 if named_as_text else 2.5)):
        return Verdict("text")
    return _category(node, words)


def _category(node: Node, words: Sequence[str]) -> Verdict:
    total = node.counts.total()
    enough = total >= (5 if words[-1] in _IDS else ROWS_TO_SHOW_UNIQUENESS)
    unique = enough and len(node.counts) >= 0.995 * total
    return Verdict("categorical", "a different value in every row" if unique else "")


def _judge_numbers(node: Node, words: Sequence[str], numbers: Sequence[float]) -> Verdict:
    low, high = min(numbers), max(numbers)
    if _TIMES.intersection(words) and any(
        6e8 < low / 1000**k <= high / 1000**k < 4e9 for k in range(4)
    ):
        return Verdict("time")
    if not all(number.is_integer() for number in numbers):
        return Verdict("numeric")
    padded = any(isinstance(v, str) and re.match(r"\s*0\d", v) for v in node.examples)
    if padded or high >= 2**53 or _named_as_code(words, high):
        return _category(node, words)
    if _QUANTITIES.intersection(words):
        return Verdict("numeric")

    total = node.counts.total()
    if total == len(node.counts) >= ROWS_TO_SHOW_UNIQUENESS:
        steps = [after - before for before, after in pairwise(numbers)]
        if min(steps, default=0) > 0 and high - low < 1.5 * total:
            return Verdict("numeric", "a row counter")
    if low >= 0 and _spread_like_codes(node, numbers):
        return _category(node, words)
    return Verdict("numeric")


def _named_as_code(words: Sequence[str], high: float) -> bool:
    first, last = words[0], words[-1]
    if last in _IDS or (last.endswith("id") and not _WORDS_ENDING_IN_ID.search(last)):
        return True
    if len(words) == 2 and first in _THINGS and last == "num":
        return True
    if _QUANTITIES.intersection(words):
        return False
    if last in _CALENDAR or (first in _CALENDAR and "of" in words):
        return high <= 366
    return last in _CODES or first == "id" or (last in _THINGS and "of" not in words)


def _spread_like_codes(node: Node, numbers: Sequence[float]) -> bool:
    """A quantity is about as common as the next whole number, or is round; a code is neither."""
    total, distinct = node.counts.total(), len(node.counts)
    if sum(number % 5 == 0 or number % 100 == 99 for number in numbers) > len(numbers) / 2:
        return False
    if min(numbers) >= 1e9 and len({len(f"{number:.0f}") for number in numbers}) == 1:
        return distinct > 1
    if distinct < 30 or total < 4 * distinct or max(node.counts.values()) > total / 4:
        return False
    counts = {as_number(value) or 0: count for value, count in node.counts.items()}
    unmatched = sum(max(0, count - counts.get(number + 1, 0)) for number, count in counts.items())
    return unmatched > 0.6 * total
