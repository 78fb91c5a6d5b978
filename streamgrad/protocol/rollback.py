"""Going back to a kept version.

A commit from outside would seldom win the race against a busy reducer. So a rollback is a request
in the updates, and whichever reducer reads it writes the commit.
"""

from msgspec.structs import replace

from streamgrad.errors import ModelError
from streamgrad.model.records import BlockPart, Commit, Guard, Head, Rollback
from streamgrad.model.state import ModelState
from streamgrad.protocol.chunks import split
from streamgrad.protocol.guard import guard_after_restoring
from streamgrad.protocol.ports import Log, NewId
from streamgrad.protocol.reducer import child_of


def restorable_versions(head: Head) -> set[int]:
    return {head.guard.trusted_version, *(kept.version for kept in head.snapshots)}


def may_restore(head: Head, request: Rollback) -> bool:
    is_current = (request.model_id, request.epoch) == (head.model_id, head.epoch)
    return is_current and (request.version is None or request.version in restorable_versions(head))


def restoring(model: ModelState, head: Head, old: ModelState | None) -> Commit:
    """The child of `model` with the weights of `old`, or with its own taken as good."""
    blocks: tuple[BlockPart, ...] = ()
    source = old.head if old else head
    if old:
        old.take_windows(model.windows)  # the events since then did happen
        blocks = old.all_blocks()
    head = child_of(head, blocks)
    head = replace(
        head,
        epoch=head.epoch + 1,  # work on its way was learned on the weights that are now undone
        scaling=source.scaling,
        tuning=source.tuning,
        held_reason=None,
        guard=guard_after_restoring(source.guard if old else Guard(), head.version),
        restored_version=source.version,
    )
    return Commit(
        parent_id=model.head.commit_id, head=head, replaces=old is not None, blocks=blocks
    )


class Attempt:
    """Asks for a rollback until it has happened. Show it each new head."""

    def __init__(self, version: int | None, updates: Log, new_id: NewId) -> None:
        self.result: Head | None = None
        self._version = version
        self._updates = updates
        self._new_id = new_id
        self._asked_at: Head | None = None
        self._offset = -1  # of the request

    def step(self, head: Head) -> None:
        if self._asked_at and head.epoch > self._asked_at.epoch:
            restored = -1 if head.restored_version is None else head.restored_version
            is_latest = self._version is None and restored >= self._asked_at.version
            if restored == self._version or is_latest:
                self.result = head
                return
        if head.updates_offset <= self._offset < self._updates.bounds()[1]:
            return  # the request is there, and no reducer has read it
        request = Rollback(model_id=head.model_id, epoch=head.epoch, version=self._version)
        if not may_restore(head, request):
            kept = ", ".join(map(str, sorted(restorable_versions(head))))
            raise ModelError(f"version {self._version} is not kept; the kept ones are {kept}")
        self._asked_at = head
        self._offset = self._updates.append(split(request, self._new_id()))
