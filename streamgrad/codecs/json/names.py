"""Which names a JSON event gives its fields: the model's own, those of a bare row, or wrong ones.

Beside the F fields, the decoder knows each one's flat name as F + field, and its usual
misspellings as 2F + field. `settle_names` then leaves only cells of the fields themselves.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from streamgrad.codecs.json.connect import unwrap
from streamgrad.codecs.json.wrappers import without_wrapper
from streamgrad.errors import listed, near_match
from streamgrad.events import reasons
from streamgrad.events.paths import NO_FIELD, FieldTree, Place, flat_name
from streamgrad.jit import Array, inlined, signed

NAMED = -1  # the kind of a cell that only shows that the event names its field
_MAX_PATHS = 2000  # that are searched for a near match
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[^\W_A-Z]+|[A-Z][^\W_A-Z]*")


class Names(NamedTuple):
    is_in_row: Array  # by field: whether it lies in the row of a change event
    is_named: Array  # by field, for one event
    counters: Array  # by a name's number: that of the field that counts its items
    features: int
    has_flat_ones: bool
    are_checked: bool


def names_of(tree: FieldTree, are_checked: bool) -> tuple[Names, dict[str, int]]:
    """Also gives the number of every name that the decoder is to know."""
    count, flat = len(tree.fields), tree.flat_names
    numbers = {name: count + field for name, field in flat.items() if name not in tree.steps}
    numbers |= {name: field for field, name in enumerate(tree.fields)}
    taken = FieldTree(list(numbers)).steps
    for name, number in list(numbers.items()) if are_checked else ():
        for spelling in _misspellings(name) if number % count < tree.features else ():
            parents = (spelling[:at] for at, letter in enumerate(spelling) if letter == ".")
            if spelling not in taken and not any(map(numbers.__contains__, parents)):
                numbers.setdefault(spelling, 2 * count + number % count)
    is_in_row = np.array([flat_name(name, tree.row_path) != name for name in tree.fields], bool)
    counters = np.full(3 * count + 1, NO_FIELD)  # the last is for no field
    counters[:count] = [tree.counter(Place(None, field)) for field in range(count)]
    counters[count : 2 * count] = np.where(counters[:count] < 0, NO_FIELD, counters[:count] + count)
    is_named = np.zeros(count, bool)
    return Names(is_in_row, is_named, counters, tree.features, bool(flat), are_checked), numbers


def _misspellings(path: str) -> set[str]:
    """
    >>> sorted(_misspellings("user_id"))[:6]
    ['USERID', 'USER_ID', 'User Id', 'UserID', 'UserId', 'User_Id']
    """
    *parents, _ = parts = path.split(".")
    by_style = zip(*map(_styles, parts), strict=True)
    found = {".".join(way) for styled in by_style for way in (styled, [*parents, styled[-1]])}
    return {spelling for spelling in found if "" not in spelling.split(".")} - {path}


def _styles(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)] or [name]
    titled = [word.title() for word in words]
    pascal = "".join(titled)
    camel = words[0] + "".join(titled[1:])
    joined = [joint.join(words) for joint in ("", "_", "-", " ")]
    return [
        *joined,
        *map(str.upper, joined[:2]),
        *(pascal, camel, re.sub("Id$", "ID", pascal), re.sub("Id$", "ID", camel)),
        *("_".join(titled), " ".join(titled), joined[1].capitalize()),
        *(name.lower(), name.upper()),
    ]


@inlined
def settle_names(names: Names, cells: Array, first: int, stop: int) -> tuple[int, int]:
    """Give an event's status, and where its cells now end."""
    fields, has_envelope, has_misspelling = len(names.is_in_row), False, False
    for cell in cells[first:stop]:
        has_envelope |= cell["field"] < fields and names.is_in_row[cell["field"]]
        has_misspelling |= cell["field"] >= 2 * fields
    if has_misspelling:
        for field in range(fields):
            names.is_named[field] = False
        for cell in cells[first:stop]:
            names.is_named[cell["field"] % fields] |= cell["field"] < 2 * fields
        for cell in cells[first:stop]:
            if not names.is_named[cell["field"] % fields]:
                return reasons.MISSPELT, first
    count, has_feature = first, not names.are_checked
    for at in range(first, stop):
        field = signed(cells[at]["field"])
        if field >= (fields if has_envelope else 2 * fields):
            continue
        field -= fields if field >= fields else 0
        has_feature |= field < names.features
        if cells[at]["kind"] != NAMED:
            cells[count] = cells[at]
            cells[count]["field"], count = field, count + 1
    return reasons.OK if has_feature else reasons.NO_FEATURES, count


def paths_in(value: Any, path: str = "") -> Iterator[str]:
    """The dotted name of everything in an event."""
    for item in value if isinstance(value, list) else ():
        yield from paths_in(without_wrapper(item), path)
    for key, held in value.items() if isinstance(value, dict) else ():
        yield f"{path}{key}"
        yield from paths_in(without_wrapper(held), f"{path}{key}.")


def misspelt_field(fields: Sequence[str], paths: Sequence[str]) -> tuple[str, str] | None:
    """A field that is not among the paths, and the path that spells it otherwise."""
    unknown = {_letters(path): path for path in set(paths) - set(fields)}
    for field in set(fields).difference(paths):
        if _letters(field) in unknown:
            return field, unknown[_letters(field)]
    return None


def _letters(path: str) -> str:
    return re.sub(r"[^\w.]|_", "", path).casefold()


def explain_names(tree: FieldTree, paths: Sequence[str], what: str = "the event") -> str:
    """Why these names do not suit the model."""
    fields = tree.fields[: tree.features]
    if tree.root(paths).path:
        fields = tuple(flat_name(field, tree.row_path) for field in fields)
    if found := misspelt_field(fields, paths):
        return f'{what} has "{found[1][:200]}" where the model reads "{found[0]}"'
    hints = (
        f'; it has "{path[:200]}"{hint.replace(";", ":", 1)}'
        for path in paths[:50]
        if (hint := near_match(path[:200], fields[:200]))
    )
    return f"{what} has none of the model's fields ({listed(fields, 5)}){next(hints, '')}"


def paths_of_event(payload: bytes) -> list[str]:
    with suppress(ValueError, RecursionError):
        return list(dict.fromkeys(paths_in(json.loads(unwrap(payload)))))[:_MAX_PATHS]
    return []
