"""Splits text into hashed, lower-case words."""

import unicodedata
from functools import cache

import numpy as np

from streamgrad.events.text import LOWER_CASE, mix, next_character, padded
from streamgrad.jit import (
    MASK_BYTES,
    WEIGHED_BYTES,
    Array,
    bytes_within,
    inlined,
    kernel,
    signed,
    subroutine,
    trailing_zeros,
    unsigned,
    weigh_bytes,
    without_lowest,
)

_SEPARATOR = 0
_ALONE = 1 << 30  # marks a character that is a word by itself
_FNV_PRIME = 0x100000001B3
# From `WEIGHED_BYTES - n` on: what `_next_word` multiplies each of n letters by, then zeros.
_FACTORS = np.array(
    [pow(_FNV_PRIME, n, 2**64) for n in range(WEIGHED_BYTES, 0, -1)] + [0] * WEIGHED_BYTES,
    np.uint64,
).view(np.int64)
_0, _9, _UPPER_A, _UPPER_Z, _A, _Z = b"09AZaz"
_UNSPACED_SCRIPTS = (range(0x3040, 0x3100), range(0x3400, 0xA000), range(0xF900, 0xFB00))


@cache
def character_table() -> Array:
    """For each character below U+10000: its lower case, or 0 if it separates words."""
    characters = map(chr, range(0x10000))
    table = np.array(
        [ord(c.lower()[0]) if unicodedata.category(c)[0] in "LMN" else 0 for c in characters],
        np.int32,
    )
    for script in _UNSPACED_SCRIPTS:
        table[script.start : script.stop] |= np.where(table[script], _ALONE, 0).astype(np.int32)
    return table


@subroutine
def _next_word(data: Array, position: int, end: int, characters: Array) -> tuple[int, int]:
    """The hash of the next word (0 if there is none) and the position after it."""
    state = 0
    while position < end:
        point, after = signed(data[unsigned(position)]), position + 1
        if point >= 0x80:
            point, after = next_character(data, position, end)
            point = max(point, _SEPARATOR)
        letter = characters[unsigned(point)] if point < 0x10000 else point | _ALONE
        if letter == _SEPARATOR or letter >= _ALONE:
            if state:
                break
            if letter:
                return mix(letter), after
        else:
            state = (state + letter) * _FNV_PRIME
        position = after
    return mix(state), position


def count_unspaced(text: str) -> int:
    """The characters of scripts that put no space between words. Each counts as a word."""
    if text.isascii():
        return 0
    return sum(ord(letter) in script for script in _UNSPACED_SCRIPTS for letter in text)


def word_spans(text: bytes) -> list[tuple[int, int]]:
    """Where each word starts and ends.

    >>> word_spans("¡Él — 猫x!".encode())
    [(2, 5), (10, 13), (13, 14)]
    """
    data, length = padded(text)
    spans = np.empty((length, 2), np.int64)
    return list(map(tuple, spans[: _find_words(data, length, character_table(), spans)].tolist()))


@kernel
def _find_words(data: Array, end: int, characters: Array, spans: Array) -> int:
    count = start = signed(0)
    while start < end:
        after = next_character(data, start, end)[1]
        if _next_word(data, start, after, characters)[0]:
            after = _next_word(data, start, end, characters)[1]
            spans[count, 0], spans[count, 1], count = start, after, count + 1
        start = after
    return count


@inlined
def _ascii_edges(data: Array, position: int, end: int) -> int:
    """A bit wherever a word starts or ends in the next bytes, for as long as they are ASCII."""
    inside = (1 << min(end - position, MASK_BYTES - 1)) - 1
    letters = inside & (
        bytes_within(data, position, _0, _9)
        | bytes_within(data, position, _UPPER_A, _UPPER_Z)
        | bytes_within(data, position, _A, _Z)
    )
    known = min(trailing_zeros(bytes_within(data, position, 0x80, 0xFF)), MASK_BYTES - 1)
    return (letters ^ letters << 1) & (1 << known) - 1


@inlined
def _hash_short_word(data: Array, start: int, length: int) -> int:
    """As `_next_word` does for ASCII, but with no branch on the length, nor a chain of products."""
    return mix(weigh_bytes(data, start, LOWER_CASE, _FACTORS, WEIGHED_BYTES - length))


@subroutine
def _hash_words(
    data: Array, start: int, end: int, characters: Array, hashes: Array
) -> tuple[int, int]:
    """Hash the next words, as many as fit; give their count and the position after them."""
    edges, origin = 0, start
    for count in range(len(hashes)):
        if not without_lowest(edges):
            edges, origin = _ascii_edges(data, start, end), start
        ends = without_lowest(edges)
        first, length = origin + trailing_zeros(edges), trailing_zeros(ends) - trailing_zeros(edges)
        edges = without_lowest(ends)
        if ends and length <= WEIGHED_BYTES:
            hashes[count], start = _hash_short_word(data, first, length), first + length
        else:
            hashes[count], start = _next_word(data, start, end, characters)
            if not hashes[count]:
                return count, start
    return len(hashes), start


@inlined
def find_slot(seen: Array, size: int, word: int) -> int:
    """Where a table of `size` slots has the word, or else room for it."""
    slot = word & (size - 1)
    # One test for both, since which of them ends the search cannot be predicted.
    while min(unsigned(seen[unsigned(slot)]), unsigned(seen[unsigned(slot)] ^ word)):
        slot = (slot + 1) & (size - 1)
    return slot


@inlined
def _add_if_new(seen: Array, size: int, words: Array, count: int, word: int) -> int:
    slot = unsigned(find_slot(seen, size, word))
    is_new, seen[slot], words[unsigned(count)] = seen[slot] == 0, word, word
    return count + is_new  # type: ignore[no-any-return]


@subroutine
def distinct_words(
    data: Array,
    start: int,
    end: int,
    characters: Array,
    ngrams: int,
    hashes: Array,
    seen: Array,
    words: Array,
) -> int:
    """Put the hashes of a text's distinct words and n-grams in `words`; -1 if they do not fit."""
    size = 16
    while size < min((end - start) * ngrams, len(seen)):
        size *= 2
    for slot in range(size):
        seen[slot] = 0
    count, last, second_last, third_last = 0, 0, 0, 0
    while start < end:
        # In two loops, so that a wrong guess in the table does not hold up the hashing.
        found, start = _hash_words(data, start, end, characters, hashes)
        for at in range(found):
            if count + ngrams > len(words):
                return -1
            gram = hashes[at]
            count = _add_if_new(seen, size, words, count, gram)
            for earlier in range(1, ngrams):
                before = last if earlier == 1 else second_last if earlier == 2 else third_last
                if not before:
                    break
                gram = mix(gram * _FNV_PRIME + before)
                count = _add_if_new(seen, size, words, count, gram)
            last, second_last, third_last = hashes[at], last, second_last
    return count
