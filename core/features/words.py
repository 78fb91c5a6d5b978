"""Splits text into hashed, lower-case words."""

import unicodedata
from functools import cache

import numpy as np

from streamgrad.compiled import Array, inlined, signed, subroutine, unsigned
from streamgrad.formats.text import mix, next_character

_SEPARATOR = 0
_ALONE = 1 << 30  # marks a character that is a word by itself
_FNV_PRIME = 0x100000001B3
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


@inlined
def next_word(data: Array, position: int, end: int, characters: Array) -> tuple[int, int]:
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


@subroutine
def distinct_words(
    data: Array, start: int, end: int, characters: Array, ngrams: int, seen: Array, words: Array
) -> int:
    """Put the hashes of a text's distinct words and n-grams in `words`; -1 if they do not fit."""
    size = 16
    while size < min((end - start) * ngrams, len(seen)):
        size *= 2
    for slot in range(size):
        seen[slot] = 0
    count, last, second_last, third_last = 0, 0, 0, 0
    while True:
        word, start = next_word(data, start, end, characters)
        if not word:
            return count
        gram = word
        for earlier in range(ngrams):
            if earlier:
                before = last if earlier == 1 else second_last if earlier == 2 else third_last
                if not before:
                    break
                gram = mix(gram * _FNV_PRIME + before)
            slot = gram & (size - 1)
            while seen[slot] and seen[slot] != gram:
                slot = (slot + 1) & (size - 1)
            if count == len(words):
                return -1
            words[count] = gram
            count += seen[slot] == 0
            seen[slot] = gram
        last, second_last, third_last = word, last, second_last
