"""What the config says of how each field's values are to be read, as tables for kernels."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from streamgrad.events.cells import PADDING
from streamgrad.jit import Array

RULE = np.dtype(
    [
        ("lowered", "i8"),  # all bits, if the field is `loose`
        ("micros_a_unit", "f8"),  # of a number in a time field, or 0 to tell by its size
        ("first_marker", "i4"),
        ("stop_marker", "i4"),
        ("days_to_1970", "i4"),  # from the day that the field counts from
        ("order", "i1"),  # of day and month
        ("has_own_words", "?"),  # for missing values: its markers replace the usual words
        ("has_number_marker", "?"),
        ("has_truths", "?"),
        ("as_stored", "?"),
    ],
    align=True,
)
LONGEST_FOLDED = 500  # bytes; longer text only has A to Z put in lower case
_FOLDED_CHARACTERS = 0x2040  # the alphabets that have letter case, and the typographic spaces


class Readings(NamedTuple):
    """Not for several threads at once."""

    rules: Array  # by field
    markers: Array  # the categories that stand for no value
    folds: Array
    folded: Array  # room for one text


def usual_readings(fields: int, folds_text: bool = False) -> Readings:
    return Readings(
        np.zeros(fields, RULE),
        np.zeros(0, np.int64),
        _fold_table() if folds_text else np.zeros((0, 4), np.uint16),
        np.zeros(6 * LONGEST_FOLDED + len(PADDING), np.uint8),
    )


@cache
def _fold_table() -> Array:
    """For each character: its lower case, with accents apart, and any space as a plain one."""
    folded = (
        " " if character.isspace() else unicodedata.normalize("NFD", character.casefold())
        for character in map(chr, range(_FOLDED_CHARACTERS))
    )
    joined = "".join(text.ljust(4, "\0")[:4] for text in folded).encode("utf-16-le")
    return np.frombuffer(joined, np.uint16).reshape(-1, 4).copy()
