"""Logs when a field stops coming, and when it is back."""

import logging
from collections.abc import Sequence

from streamgrad.errors import listed

log = logging.getLogger(__name__)


class VanishedLog:
    def __init__(self, what: str) -> None:
        self._what = what
        self._logged: set[str] = set()

    def note(self, fields: Sequence[str]) -> None:
        if gone := [field for field in fields if field not in self._logged]:
            log.warning(
                "The latest %s lack %s, which the model relies on", self._what, listed(gone)
            )
        if back := sorted(self._logged.difference(fields)):
            log.info("The %s have %s again", self._what, listed(back))
        self._logged = set(fields)
