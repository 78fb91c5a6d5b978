"""What kind of feature a field makes, judged by its values and its name."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, time
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from streamgrad.autoconfig.codes import WholeNumbers
from streamgrad.autoconfig.survey import Leaf, Node, as_number
from streamgrad.events.values.times import MICROS_A_DAY, NO_TIME
from streamgrad.events.values.vocabulary import NO_NUMBER_WORDS
from streamgrad.features.words import count_unspaced
from streamgrad.files.date_order import read_texts_both_ways

Kind = Literal["numeric", "categorical", "text", "time"]

SHARE_THAT_MUST_FIT = 0.98
ROWS_TO_SHOW_UNIQUENESS = 50
_MOST_MARKERS = 3  # words of a field's own for "no value"
_SENTINELS = (-999, -9999, -99999, -999999)
_DAY_COUNTS = {"days": (3_650, 29_220), "spreadsheet": (29_221, 54_789)}  # both from 1980 to 2049


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_IDS = _words("id ids uid uuid guid key pk")
_CODES = _IDS | _words(
    "code cd zip zipcode postcode postal sku ean upc isbn phone ip port hash no nbr number type "
    "kind category class status version group segment cluster variant partition"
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


class FieldGuess(NamedTuple):
    kind: Kind
    left_out: str = ""  # why the field is of no use, if it is not
    remark: str = ""
    markers: tuple[str | int, ...] = ()  # that stand for no value here, besides the usual words
    time_format: str | None = None


def name_words(path: str) -> list[str]:
    """
    >>> name_words("order.shipToZIP2")
    ['ship', 'to', 'zip']
    """
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", path.rpartition(".")[2])
    return [word.lower() for word in words] or [""]


def judge(leaf: Leaf, labels: Mapping[int, float] | None = None) -> FieldGuess:
    """`labels` are by row."""
    node, words = leaf.node, name_words(leaf.path)
    examples = [value for value in node.examples if not _is_no_number_word(value)]
    numbers = [number for number in map(as_number, examples) if number is not None]
    if leaf.collection:
        return _judge_collection(leaf, examples, numbers)
    if not examples:
        # A category can hold any value that comes later; a numeric field would reject text.
        numeric = words[-1] in _QUANTITIES and words[-1] not in _TIMES
        return FieldGuess("numeric" if numeric else "categorical")

    odd = [] if len(numbers) == len(examples) else [v for v in examples if as_number(v) is None]
    if numbers and (guess := _judge_numbers_among(node, words, numbers, odd, labels or {})):
        return guess
    if _are_times(node, examples):
        return FieldGuess("time")
    texts = [value for value in examples if isinstance(value, str)]
    words_a_value = sum(len(v.split()) + count_unspaced(v) / 3 for v in texts) / len(examples)
    varied = len(node.counts) > min(100, node.counts.total() / 2)
    named_as_text = words[-1] in _TEXTS
    is_text = words_a_value >= 8 or (varied and words_a_value >= (1.2 if named_as_text else 2.5))
    guess = FieldGuess("text") if is_text else _category(node, words)
    if texts and all(map(_is_json, texts[:20])):
        return guess._replace(remark="holds JSON as text, so what is in it cannot be named")
    if odd and len(set(numbers)) > max(10, len(odd)):
        return guess._replace(remark=f'is mostly numbers, but "{str(odd[0])[:20]}" is not one')
    return guess


def _is_no_number_word(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in NO_NUMBER_WORDS


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _judge_collection(leaf: Leaf, examples: Sequence[Any], numbers: Sequence[float]) -> FieldGuess:
    if len(numbers) < len(examples) or all(number.is_integer() for number in numbers):
        return FieldGuess("categorical")
    lengths = Counter(Counter(leaf.node.rows).values())
    if leaf.collection == "map" or max(lengths.values()) >= SHARE_THAT_MUST_FIT * lengths.total():
        return FieldGuess("numeric")  # each key or position has a weight
    return FieldGuess("categorical", "lists of fractions that differ in length")


def _judge_numbers_among(
    node: Node,
    words: Sequence[str],
    numbers: Sequence[float],
    odd: Sequence[Any],
    labels: Mapping[int, float],
) -> FieldGuess | None:
    """None if the values that are not numbers make it something else."""
    if odd and len(set(numbers)) <= 10:
        return None
    repeated = Counter(
        str(v).strip() for v in odd if node.counts[v] > 1 and not re.search(r"\d", str(v))
    )
    markers: list[str | int] = list(repeated) if len(repeated) <= _MOST_MARKERS else []
    odd = [value for value in odd if str(value).strip() not in markers]
    if len(odd) > max(1, (1 - SHARE_THAT_MUST_FIT) * len(numbers)):
        return None
    ordinary = [number for number in numbers if number not in _SENTINELS]
    if ordinary and min(ordinary) > _SENTINELS[0] / 5:
        markers += sorted({int(number) for number in numbers if number in _SENTINELS})
        numbers = ordinary
    guess = _judge_numbers(node, words, numbers, labels)
    if guess.kind == "categorical":
        return guess
    remark = f'holds "{str(odd[0])[:20]}", which is not a number' if odd else ""
    return guess._replace(remark=remark, markers=tuple(markers))


def _are_times(node: Node, examples: Sequence[Any]) -> bool:
    """A few times of day, such as the slots of a timetable, are better as categories."""
    texts = [
        value.isoformat() if isinstance(value, date | time) else str(value) for value in examples
    ]
    times = read_texts_both_ways(texts).max(axis=0)
    found = times[times != NO_TIME]
    are_dates = bool((abs(found) > 2 * MICROS_A_DAY).any())
    return len(found) >= SHARE_THAT_MUST_FIT * len(texts) and (are_dates or len(node.counts) > 100)


def _are_compact_dates(numbers: Sequence[float]) -> bool:
    texts = [re.sub(r"(?<=^\d{8})(?=\d{6}$)", "T", f"{number:.0f}") for number in numbers]
    is_shaped = all(len(text) in (8, 15) for text in texts)
    return is_shaped and NO_TIME not in read_texts_both_ways(texts)


def _category(node: Node, words: Sequence[str]) -> FieldGuess:
    total = node.counts.total()
    enough = total >= (5 if words[-1] in _IDS else ROWS_TO_SHOW_UNIQUENESS)
    unique = enough and len(node.counts) >= 0.995 * total
    return FieldGuess("categorical", "a different value in every row" if unique else "")


def _judge_numbers(
    node: Node, words: Sequence[str], numbers: Sequence[float], labels: Mapping[int, float]
) -> FieldGuess:
    low, high = min(numbers), max(numbers)
    if _are_epoch_times(words, low, high, len(node.counts)):
        return FieldGuess("time")
    for unit, (least, most) in _DAY_COUNTS.items():
        if words[-1] in ("date", "datetime") and least <= low <= high <= most:
            return FieldGuess("time", time_format=unit)
    if not all(number.is_integer() for number in numbers):
        return FieldGuess("numeric")
    is_named_as_day = bool(_TIMES.intersection(words)) or words[-1] in ("day", "dt", "ds")
    if low > 1e7 and (is_named_as_day or high - low > 100) and _are_compact_dates(numbers):
        return FieldGuess("time")
    padded = any(isinstance(v, str) and re.match(r"\s*0\d", v) for v in node.examples)
    if padded or high >= 2**53:
        return _category(node, words)
    if _named_as_code(words, high):
        is_sure = words[-1].endswith("id") or bool(_CALENDAR.intersection(words))
        column = None if is_sure else WholeNumbers(node, labels)
        # Whatever its name, what varies smoothly and moves the label with it is a quantity.
        is_quantity = column and column.is_smooth and column.move_the_label
        return FieldGuess("numeric") if is_quantity else _category(node, words)
    if _QUANTITIES.intersection(words):
        return FieldGuess("numeric")

    total = node.counts.total()
    if total == len(node.counts) >= ROWS_TO_SHOW_UNIQUENESS:
        steps = [after - before for before, after in pairwise(numbers)]
        if min(steps, default=0) > 0 and high - low < 1.5 * total:
            return FieldGuess("numeric", "a row counter")
    is_long = low >= 1e9 and len(f"{low:.0f}") == len(f"{high:.0f}") and low < high
    if (is_long and any(n % 5 for n in numbers)) or WholeNumbers(node, labels).look_like_codes:
        return _category(node, words)
    return FieldGuess("numeric")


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


def _are_epoch_times(words: Sequence[str], low: float, high: float, distinct: int) -> bool:
    """From 1989 to 2096 if so named; or from 2000 to 2039, unless named as something else."""
    units = [1000**power for power in range(4)]
    if _TIMES.intersection(words):
        return any(6e8 < low / unit <= high / unit < 4e9 for unit in units)
    if _named_as_code(words, high) or _QUANTITIES.intersection(words) or distinct < 10:
        return False
    return any(low / unit > 9.4e8 and 1.3e9 < high / unit < 2.2e9 for unit in units)
