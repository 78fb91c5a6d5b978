"""How a place in a nested event finds its field. Every decoder follows these rules.

A dotted name steps through records and maps alike, and through arrays. A field that names a
record or a map takes every value below it, keyed by the names between, except what a longer
field name claims.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamgrad.events.text import hash_text

NO_FIELD = -1
# Ends the name of a field that counts another one's list: a 0 for the list, and a 1 for each item.
ITEMS = "[items]"


def wrap64(number: int) -> int:
    """Overflow as a kernel's integers do."""
    return (number + 2**63) % 2**64 - 2**63


def flat_name(field: str, row_path: str | None) -> str:
    return field.removeprefix(f"{row_path}.") if row_path else field


class Place(NamedTuple):
    """Somewhere in an event. `path` is None where no field's name leads further."""

    path: str | None = ""
    field: int = NO_FIELD
    key: int = 0

    @property
    def is_read(self) -> bool:
        return self.path is not None or self.field != NO_FIELD


class FieldTree:
    def __init__(
        self,
        fields: Sequence[str],
        features: int = 0,
        row_path: str | None = None,
        as_stored: bool = False,
    ) -> None:
        """The first `features` fields are a model's. The last two arguments are its `Spec`'s."""
        self.fields, self.features = tuple(fields), features
        self.row_path, self.as_stored = row_path, as_stored
        self._numbers = {name: number for number, name in enumerate(fields)}
        # A name may itself hold dots, so a step may span several parts of a path.
        self.steps: dict[str, dict[str, str]] = {"": {}}
        for name in fields:
            parts = name.split(".")
            for stop in range(1, len(parts) + 1):
                path = ".".join(parts[:stop])
                self.steps.setdefault(path, {})
                for start in range(stop):
                    self.steps[".".join(parts[:start])][".".join(parts[start:stop])] = path

    @property
    def flat_names(self) -> dict[str, int]:
        """What the fields of a change event's row are called where it has no envelope."""
        return {
            flat_name(name, self.row_path): number
            for name, number in self._numbers.items()
            if flat_name(name, self.row_path) not in self._numbers
        }

    def root(self, names: Iterable[str]) -> Place:
        """The place of a table or a record that has these names at its top."""
        is_flat = self.row_path and self.row_path.split(".")[0] not in (
            name.split(".")[0] for name in names
        )
        return Place(self.row_path) if is_flat else Place()

    def number(self, path: str) -> int:
        return self._numbers.get(path, NO_FIELD)

    def counter(self, place: Place) -> int:
        """The field that counts the items of a list at this place."""
        is_whole_field = place.field != NO_FIELD and not place.key
        return self.number(self.fields[place.field] + ITEMS) if is_whole_field else NO_FIELD

    def step(self, place: Place, name: str) -> Place:
        path = None if place.path is None else self.steps[place.path].get(name)
        if path in self._numbers:
            return Place(path, self._numbers[path])
        if place.field == NO_FIELD:
            return Place(path)
        return Place(path, place.field, wrap64(place.key + hash_text(name)))
