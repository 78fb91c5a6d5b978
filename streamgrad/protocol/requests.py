"""An operator's requests.

A commit from outside would seldom win the race against a busy reducer. So a request goes to the
updates, and whichever reducer reads it writes the commit.
"""

from abc import ABC, abstractmethod

from streamgrad.model.records import Head, Record
from streamgrad.protocol.chunks import CHUNK_BYTES, split
from streamgrad.protocol.ports import Log, NewId


class Request(ABC):
    """Asks until it has happened. Show it each new head."""

    chunk_bytes = CHUNK_BYTES

    def __init__(self, updates: Log, new_id: NewId) -> None:
        self.result: Head | None = None
        self._updates, self._new_id = updates, new_id
        self._asked_at: Head | None = None
        self._offset = -1  # of the request

    def step(self, head: Head) -> None:
        if self._asked_at and self._is_done(head, self._asked_at):
            self.result = head
            return
        if head.updates_offset <= self._offset < self._updates.bounds()[1]:
            return  # the request is there, and no reducer has read it
        record, self._asked_at = self._record(head), head
        self._offset = self._updates.append(split(record, self._new_id(), self.chunk_bytes))

    @abstractmethod
    def _is_done(self, head: Head, asked_at: Head) -> bool: ...

    @abstractmethod
    def _record(self, head: Head) -> Record:
        """Raises ModelError if it can no longer be asked for."""
