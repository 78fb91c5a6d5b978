"""Keeps what a context's cells gave, for the events that begin with those cells."""

from streamgrad.features.layout import Scratch
from streamgrad.jit import Array, signed, subroutine

# `Scratch.context` has these, and then copies of the numbers, their repeats and the lists.
MODE, CELLS, FEATURES, TOKENS, HAS_GAPS = range(5)
_COPIES = 5
KEEP, REUSE = 1, 2  # modes


@subroutine
def keep_context(scratch: Scratch, numbers: Array, state: tuple[int, int, int, bool]) -> None:
    context, count = scratch.context, len(scratch.repeats)
    context[CELLS], context[FEATURES], context[TOKENS], context[HAS_GAPS] = state
    for at in range(count):
        context[_COPIES + at], context[_COPIES + count + at] = numbers[at], scratch.repeats[at]
    context[_COPIES + 2 * count] = numbers[count]  # the offset
    for at in range(scratch.lists.size):
        context[_COPIES + 2 * count + 1 + at] = scratch.lists.flat[at]


@subroutine
def reuse_context(scratch: Scratch, numbers: Array) -> tuple[int, int, int, bool]:
    """Give the counts of cells, features and tokens, which are still in place; and any gaps."""
    context, count = scratch.context, len(scratch.repeats)
    for at in range(count):
        numbers[at], scratch.repeats[at] = context[_COPIES + at], context[_COPIES + count + at]
    numbers[count] = context[_COPIES + 2 * count]
    for at in range(scratch.lists.size):
        scratch.lists.flat[at] = context[_COPIES + 2 * count + 1 + at]
    return (
        signed(context[CELLS]),
        signed(context[FEATURES]),
        signed(context[TOKENS]),
        context[HAS_GAPS] > 0,
    )
