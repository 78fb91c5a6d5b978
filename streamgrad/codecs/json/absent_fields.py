"""JSON has no header, so only its events can show that a field's name is wrong."""

import logging
from collections.abc import Collection
from itertools import chain

import numpy as np

from streamgrad.codecs.json.names import explain_names, misspelt_field, paths_of_event
from streamgrad.errors import DataError, listed, nearest
from streamgrad.events.cells import Cells, Payloads
from streamgrad.events.paths import FieldTree, flat_name

log = logging.getLogger(__name__)

_EVENTS_SEARCHED = 100  # of a batch, for the names that they have
_CLOSE = 0.75


class AbsentFields:
    """Watches for each field until it has come."""

    def __init__(self, tree: FieldTree, optional: Collection[str]) -> None:
        self._tree = tree
        self._is_awaited = np.array([field not in optional for field in tree.fields])
        self._first_paths: list[str] | None = None
        self._latest: Payloads = ()
        self._place = ""

    def note(self, cells: Cells) -> None:
        if self._is_awaited.any():
            self._is_awaited[cells.cells["field"][: cells.bounds[-1]]] = False

    def note_batch(self, payloads: Payloads, place: str) -> None:
        """Call after noting its cells. Raises at once where only letter case or marks differ."""
        if not self._is_awaited.any() or not payloads:
            return
        self._latest, self._place = payloads, place
        if self._first_paths is None:
            self._first_paths = _paths_in(payloads)
            if found := misspelt_field(
                self._absent(self._first_paths), self._others(self._first_paths)
            ):
                raise self._error(*found)

    def finish(self, is_fatal: bool = True) -> None:
        """Raise if a field has a near match in the events; else only say that it never came."""
        paths = list(dict.fromkeys([*(self._first_paths or ()), *_paths_in(self._latest)]))
        if not paths or not (absent := self._absent(paths)):
            return
        others = self._others(paths)
        for field in absent[:200]:
            if near := nearest(field, others, _CLOSE):
                if is_fatal:
                    raise self._error(field, near)
                log.warning("%s", self._error(field, near))
        features = (self._name(field, paths) for field in self._tree.fields[: self._tree.features])
        if is_fatal and set(features) <= set(absent):
            raise DataError(explain_names(self._tree, paths, self._place))
        log.warning("No event has %s", listed(absent))

    def _name(self, field: str, paths: list[str]) -> str:
        return flat_name(field, self._tree.root(paths).path or None)

    def _absent(self, paths: list[str]) -> list[str]:
        """A field that is always null is not absent."""
        row_path, known = self._tree.root(paths).path or None, set(paths)
        awaited = (self._tree.fields[at] for at in np.flatnonzero(self._is_awaited))
        return [name for field in awaited if (name := flat_name(field, row_path)) not in known]

    def _others(self, paths: list[str]) -> list[str]:
        used = self._tree.steps.keys() | self._tree.flat_names.keys()
        return [path for path in paths if path not in used and not path.startswith("before.")]

    def _error(self, field: str, near: str) -> DataError:
        return DataError(
            f'no event of {self._place} has "{field}"; did you mean "{near[:200]}"? '
            "If it really has no value, give it as null"
        )


def _paths_in(payloads: Payloads) -> list[str]:
    spread = payloads[:: len(payloads) // _EVENTS_SEARCHED + 1]
    return list(dict.fromkeys(chain.from_iterable(paths_of_event(p) for p in spread if p)))
