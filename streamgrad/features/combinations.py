"""Features of several fields at once: crosses and word overlaps."""

from typing import Any

from streamgrad.events.text import mix
from streamgrad.features.layout import Scratch, Tables
from streamgrad.features.rows import COUNT, END_OF_LIST, FIRST, Rows, put_hashed
from streamgrad.features.words import find_slot
from streamgrad.jit import inlined


@inlined
def _first(scratch: Scratch, cross: Any, position: int) -> int:
    return scratch.lists[cross["lists"][position], FIRST]  # type: ignore[no-any-return]


@inlined
def put_crosses(tables: Tables, scratch: Scratch, rows: Rows, count: int, most: int) -> int:
    """Append every combination of the crossed tokens; give over `most` if they do not fit."""
    cursors = scratch.words  # free by now
    for cross in tables.crosses:
        combinations = 1
        for position in range(cross["size"]):
            cursors[position] = _first(scratch, cross, position)
            tokens = scratch.lists[cross["lists"][position], COUNT]
            combinations = min(combinations * tokens, most + 1)
        if count + combinations > most:
            return most + 1
        for _ in range(combinations):
            name, value, carry = cross["seed"], 1.0, True
            for position in range(cross["size"]):
                token = scratch.tokens[cursors[position]]
                name, value = mix(name + token["hash"]), value * token["value"]
                if carry:  # advance as an odometer does
                    carry = token["next"] == END_OF_LIST
                    cursors[position] = _first(scratch, cross, position) if carry else token["next"]
            count = put_hashed(tables, rows, count, name, value, cross["group"])
    return count


@inlined
def put_overlaps(tables: Tables, scratch: Scratch, rows: Rows, count: int) -> int:
    """For each pair, append the share of each text's words that the other text has too."""
    for overlap in tables.overlaps:
        for side in range(2):
            ours, theirs = overlap["lists"][side], overlap["lists"][1 - side]
            size = 16
            while size < 2 * scratch.lists[theirs, COUNT]:
                size *= 2
            for slot in range(size):
                scratch.seen[slot] = 0
            token = scratch.lists[theirs, FIRST]
            while token != END_OF_LIST:
                word = scratch.tokens[token]["hash"]
                scratch.seen[find_slot(scratch.seen, size, word)] = word
                token = scratch.tokens[token]["next"]
            shared, token = 0, scratch.lists[ours, FIRST]
            while token != END_OF_LIST:
                shared += (
                    scratch.seen[find_slot(scratch.seen, size, scratch.tokens[token]["hash"])] != 0
                )
                token = scratch.tokens[token]["next"]
            if shared:
                name, share = overlap["seed"] + side, shared / scratch.lists[ours, COUNT]
                count = put_hashed(tables, rows, count, name, share, overlap["group"])
    return count
