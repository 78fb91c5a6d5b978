"""The fields that are asked of some events, and how a table's columns are matched to them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streamgrad.config import MAX_FIELDS
from streamgrad.config.source import TIMESTAMP_FIELD
from streamgrad.errors import DataError, listed, near_match, nearest
from streamgrad.events.paths import FieldTree, flat_name

_RENAMED = 0.8  # how alike another column's name must be to be the same one, misspelt


def fold(name: str) -> str:
    """A column's name without the differences that do not matter."""
    return name.strip().casefold()


@dataclass(frozen=True, kw_only=True)
class FieldRequest:
    """The fields to read: all of them if `fields` is None."""

    fields: Sequence[str] | None = None
    features: int = 0  # so many of the first fields are a model's
    as_stored: bool = False  # as the model's `Spec` has it
    checks_names: bool = False  # an event must have some of the features, and misspell none
    optional: Collection[str] = ()
    verbatim: Collection[str] = ()  # whose local numbers and dates are left as they are
    row_path: str | None = None  # a file may have the rows of change events, with no envelope
    date_orders: Mapping[str, str | None] = field(default_factory=dict)  # of every time field
    is_elsewhere: Callable[[str], bool] = lambda _: False  # in another of the files
    keeps_dates: bool = False  # even 01/02/2024, as a sample does
    is_live: bool = False  # a pipe's rows are wanted as they come
    header_has: str | None = None  # where all fields are read: one that is known to be there

    @cached_property
    def tree(self) -> FieldTree:
        return FieldTree(self.fields or (), self.features, self.row_path, self.as_stored)

    @property
    def header_names(self) -> list[list[str]]:
        """Of each field that a header must have, the names that it may have there."""
        fields = filter(None, [self.header_has]) if self.fields is None else self.fields
        return [[f, flat_name(f, self.row_path)] for f in fields if f not in self.optional]

    def choose(
        self, file: str, columns: Sequence[str], nested: Collection[str] = ()
    ) -> dict[int, str]:
        """Map the position of each column to read to its name in the config's spelling.

        A column in `nested` is also chosen by a dotted field that reaches into it.

        >>> FieldRequest(fields=["price"]).choose("sales.csv", ["id", " Price"])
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
        tops = {fold(column).split(".")[0] for column in named}
        is_flat = self.row_path is not None and self.row_path.split(".")[0] not in tops
        for path in named if self.fields is None else self.fields:
            parents = [path[:end] for end, letter in enumerate(path) if letter == "."]
            for name in [path, *reversed(parents)]:
                at = find(flat_name(name, self.row_path) if is_flat else name)
                if at is not None and (name == path or columns[at] in nested):
                    if chosen.setdefault(at, name) != name:
                        raise DataError(
                            f'{file}: "{chosen[at]}" and "{name}" are the same column; '
                            "spell it one way in the config"
                        )
                    break
            else:
                self.report_missing(file, path, named)
        return dict(sorted(chosen.items()))

    def may_lack(self, path: str, known: Sequence[str]) -> bool:
        """Whether a file with these names may do without a field."""
        if path in self.optional:
            return True
        tops = {name.split(".")[0] for name in self._spellings}
        has_some = any(fold(name).split(".")[0] in tops for name in known)
        is_renamed = nearest(path, self._unused(known), _RENAMED) is not None
        return has_some and not is_renamed and self.is_elsewhere(path)

    def report_missing(self, file: str, path: str, known: Sequence[str]) -> None:
        if not self.may_lack(path, known):
            hint = near_match(path, self._unused(known)) or f"; it has {listed(known, 12)[:500]}"
            if path == TIMESTAMP_FIELD:
                hint = '; name the field with the events\' times: label.time = "FIELD"'
            raise DataError(f'{file} has no column "{path}"{hint}')

    @cached_property
    def _spellings(self) -> set[str]:
        return {fold(name) for names in self.header_names for name in names}

    def _unused(self, known: Sequence[str]) -> list[str]:
        return [name for name in known if fold(name) not in self._spellings]
