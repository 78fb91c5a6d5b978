"""The words that stand for no value or for a truth value, in any letter case."""

import numpy as np

from streamgrad.events.text import first_bytes, lower_case
from streamgrad.jit import Array, inlined, shift_right, unsigned

# Missing in any field, unless the config lists the field's own words.
MISSING_WORDS = ("na", "n/a", "nan", "null", "none")
# What databases, data frames and spreadsheets write for no value.
NULL_MARKS = (
    *("\\n", "<na>", "(null)", "#n/a"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# Missing wherever a number or a time is expected.
NO_NUMBER_WORDS = (
    *MISSING_WORDS,
    *("?", "-", "--", ".", "nat", "nil", "inf", "+inf", "-inf", "infinity", "-infinity"),
    *NULL_MARKS,
    *("0000-00-00", "0000-00-00 00:00:00"),  # MySQL's
)
TRUTHS = {"true": 1, "false": 0, "yes": 1, "no": 0, "t": 1, "f": 0, "y": 1, "n": 0}
TRUTHS |= {"on": 1, "off": 0}

# Meanings. Of the truths, only "true" and "false" are sure to be no codes.
OTHER_WORD, MISSING_WORD, NO_NUMBER_WORD, SURE_TRUTH, TRUTH = range(5)

_MEANINGS = (
    {word: MISSING_WORD if word in MISSING_WORDS else NO_NUMBER_WORD for word in NO_NUMBER_WORDS}
    | dict.fromkeys(TRUTHS, TRUTH)
    | dict.fromkeys(("true", "false"), SURE_TRUTH)
)
_HEAD, _LENGTH, _MEANING, _TRUTH = range(4)
_WORDS = np.array(
    [
        (int.from_bytes(word.encode()[:8], "little"), len(word), meaning, TRUTHS.get(word, 0))
        for word, meaning in _MEANINGS.items()
    ]
)

_LOWER_CASE_BITS = 0x2020202020202020
_SLOT_BITS = 7


def _perfect_table(heads: set[int]) -> tuple[int, Array]:
    """A factor that gives each word a slot of its own, and the slots."""
    factor = 0x14057B7EF767814F
    while len({head * factor % 2**64 >> 64 - _SLOT_BITS for head in heads}) < len(heads):
        factor += 0x9E3779B97F4A7C
    table = np.zeros(1 << _SLOT_BITS, np.int64)
    for head in heads:
        table[head * factor % 2**64 >> 64 - _SLOT_BITS] = head
    return factor, table


_SPREADER, _CATEGORY_WORDS = _perfect_table(
    {int.from_bytes(w.encode(), "little") | _LOWER_CASE_BITS for w in (*MISSING_WORDS, *TRUTHS)}
)


@inlined
def may_be_category_word(head: int) -> bool:
    """Whether text with these first bytes may be one of `MISSING_WORDS` or `TRUTHS`."""
    word = head | _LOWER_CASE_BITS
    return _CATEGORY_WORDS[unsigned(shift_right(word * _SPREADER, 64 - _SLOT_BITS))] == word  # type: ignore[no-any-return]


@inlined
def look_up_word(data: Array, start: int, length: int) -> tuple[int, int]:
    """The meaning of text that is not empty, and its truth value."""
    head = lower_case(first_bytes(data, start, length))
    for row in range(len(_WORDS)):
        if _WORDS[row, _HEAD] == head and _WORDS[row, _LENGTH] == length:
            return _WORDS[row, _MEANING], _WORDS[row, _TRUTH]
    return OTHER_WORD, 0
