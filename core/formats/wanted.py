"""Matching the fields that a config names to the columns that a table has."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from streamgrad.config import MAX_FIELDS
from streamgrad.errors import DataError, near_match


def fold(name: str) -> str:
    """A column's name without the differences that do not matter."""
    return name.strip().casefold()


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """The fields to read: all of them if `fields` is None."""

    fields: Sequence[str] | None = None
    optional: Collection[str] = ()
    verbatim: Collection[str] = ()

    def choose(
        self, file: str, columns: Sequence[str], nested: Collection[str] = ()
    ) -> dict[int, str]:
        """Map the position of each column to read to its name in the config's spelling.

        A column in `nested` is also chosen by a dotted field that reaches into it.

        >>> Wanted(fields=["price"]).choose("sales.csv", ["id", " Price"])
        {1: 'price'}
        """
        if len(columns) > MAX_FIELDS:
            raise DataError(f"{file} has {len(columns):,} columns; the limit is {MAX_FIELDS:,}")
        places = defaultdict(list)
        for position, column in enumerate(columns):
            places[fold(column)].append(position)

        def find(name: str) -> int | None:
            alike = places.get(fold(name), [])
            found = [at for at in alike if columns[at].strip() == name.strip()] or alike
            if len(found) > 1:
                raise DataError(
                    f"{file}: columns {found[0] + 1} and {found[1] + 1} are both named "
                    f'"{name}"; rename one'
                )
            return found[0] if found else None

        named = [column.strip() for column in columns if column.strip()]
        chosen: dict[int, str] = {}
        for field in named if self.fields is None else self.fields:
            parents = [field[:end] for end, letter in enumerate(field) if letter == "."]
            for name in [field, *reversed(parents)]:
                at = find(name)
                if at is not None and (name == field or columns[at] in nested):
                    if chosen.setdefault(at, name) != name:
                        raise DataError(
                            f'{file}: "{chosen[at]}" and "{name}" are the same column; '
                            "spell it one way in the config"
                        )
                    break
            else:
                self.report_missing(file, field, named)
        return dict(sorted(chosen.items()))

    def report_missing(self, file: str, field: str, known: Sequence[str]) -> None:
        if field not in self.optional:
            listed = ", ".join(name[:40] for name in known[:12]) + (", ..." if known[12:] else "")
            hint = near_match(field, known) or f"; it has {listed}"
            raise DataError(f'{file} has no column "{field}"{hint}')
