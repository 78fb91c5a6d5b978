"""Going back to a kept version.

A commit from outside would seldom win the race against a busy reducer. So a rollback is a request
in the updates, and whichever reducer reads it writes the commit.
"""

from msgspec.structs import replace

from streamgrad.compiled import Array
from streamgrad.model.state import ModelState
from streamgrad.protocol.records import NO_WEIGHTS, Commit, Guard, Head, Rollback
from streamgrad.protocol.reducer import child_of


def restorable_versions(head: Head) -> set[int]:
    return {head.guard.trusted_version, *(kept.version for kept in head.snapshots)}


def may_restore(head: Head, request: Rollback) -> bool:
    is_current = (request.model_id, request.epoch) == (head.model_id, head.epoch)
    return is_current and (request.version is None or request.version in restorable_versions(head))


def restoring(model: ModelState, head: Head, old: ModelState | None) -> tuple[Commit, Array]:
    """The child of `model` with the weights of `old`, or with its own taken as good."""
    entries, source = (old.weights.entries(), old.head) if old else (NO_WEIGHTS, head)
    head = child_of(head, entries)
    head = replace(
        head,
        epoch=head.epoch + 1,  # work on its way was learned on the weights that are now undone
        scaling=source.scaling,
        tuning=source.tuning,
        held_reason=None,
        guard=Guard(trusted_version=head.version, usual=(source.guard if old else Guard()).usual),
        restored_version=source.version,
    )
    return Commit(parent_id=model.head.commit_id, head=head, replaces=old is not None), entries
