"""Going back to a kept version."""

from msgspec.structs import replace

from streamgrad.errors import ModelError
from streamgrad.model.origins import last_change
from streamgrad.model.records import BlockPart, Commit, Guard, Head, Rollback
from streamgrad.model.state import ModelState
from streamgrad.protocol.guard import guard_after_restoring
from streamgrad.protocol.ports import Log, NewId
from streamgrad.protocol.promotion import undoing
from streamgrad.protocol.reducer import child_of
from streamgrad.protocol.requests import Request


def restorable_versions(head: Head) -> set[int]:
    return {*head.pinned_versions, *(kept.version for kept in head.snapshots)}


def not_kept(head: Head, version: int | None) -> ModelError:
    kept = ", ".join(map(str, sorted(restorable_versions(head))))
    return ModelError(f"version {version} is not kept; the kept ones are {kept}")


def may_restore(head: Head, request: Rollback) -> bool:
    is_current = (request.model_id, request.epoch) == (head.model_id, head.epoch)
    return is_current and (request.version is None or request.version in restorable_versions(head))


def restoring(model: ModelState, head: Head, old: ModelState | None) -> Commit:
    """The child of `model` with the weights of `old`, or with its own taken as good."""
    if old and old.head.version < last_change(head):
        return undoing(model, head, old)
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


class RollbackRequest(Request):
    def __init__(self, version: int | None, updates: Log, new_id: NewId) -> None:
        super().__init__(updates, new_id)
        self._version = version

    def _is_done(self, head: Head, asked_at: Head) -> bool:
        restored = -1 if head.restored_version is None else head.restored_version
        is_latest = self._version is None and restored >= asked_at.version
        return head.epoch > asked_at.epoch and (restored == self._version or is_latest)

    def _record(self, head: Head) -> Rollback:
        request = Rollback(model_id=head.model_id, epoch=head.epoch, version=self._version)
        if not may_restore(head, request):
            raise not_kept(head, self._version)
        return request
