"""What a command that reads files says of the rows that it could not use."""

import logging
import threading
from collections.abc import Sequence

import numpy as np

from streamgrad.errors import DataError
from streamgrad.events.reasons import SKIPPED
from streamgrad.events.stream import EventSlice
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rows import Rows

log = logging.getLogger(__name__)

_SHOWN = 5


class RejectReport:
    """Counts rejects, and keeps the first few with their places. Threads may share it."""

    def __init__(self, prefix: str = "Rejected ") -> None:
        self.count = 0
        self._prefix = prefix
        self._first: list[tuple[tuple[int, int], str]] = []
        self._logged = 0
        self._lock = threading.Lock()

    @property
    def room(self) -> int:
        return max(_SHOWN - self.count, 0)

    def note(self, featurizer: Featurizer, events: EventSlice, rows: Rows, turn: int = 0) -> None:
        """Calls with a lower `turn` are of earlier events."""
        bad = np.flatnonzero(rows.status > SKIPPED).tolist()
        may_show = bad and (self.room or turn < self._first[-1][0][0])
        lines = [
            f"{events.place(row)}: {featurizer.explain_event(events, rows, row)}"
            for row in bad[:_SHOWN]
            if may_show
        ]
        self.add(lines, len(bad), turn)

    def add(self, lines: Sequence[str], count: int, turn: int = 0) -> None:
        with self._lock:
            numbered = (((turn, number), line) for number, line in enumerate(lines, self.count))
            self._first, self.count = sorted([*self._first, *numbered])[:_SHOWN], self.count + count

    def log_new(self) -> None:
        for _, line in self._first[self._logged :]:
            log.warning("%s%s", self._prefix, line)
        self._logged = len(self._first)

    def none_usable(self, events: int) -> DataError:
        cause = self._first[0][1] if self._first else "all are empty or fail label.filter"
        return DataError(f"none of the {events:,} rows can be learned: {cause}")
