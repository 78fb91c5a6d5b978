"""Gives a live model another's features, settings, weights and place in the source.

The weights hold just the events before their own frontier, so that becomes the live one.
"""

from msgspec.structs import replace

from streamgrad.errors import ModelError
from streamgrad.model.origins import last_change
from streamgrad.model.records import BlockPart, Commit, Head, Origin, Progress, Promotion
from streamgrad.model.state import ModelState
from streamgrad.protocol.guard import guard_after_restoring
from streamgrad.protocol.ports import Log, NewId
from streamgrad.protocol.reducer import child_of
from streamgrad.protocol.requests import Request

_ORIGINS_KEPT = 8  # besides the first


def may_promote(head: Head, request: Promotion) -> bool:
    return (request.model_id, request.last_change) == (head.model_id, last_change(head))


def promoting(model: ModelState, head: Head, request: Promotion, own: Origin) -> Commit:
    """`own` is the origin of a model that has had no promotion yet."""
    head = replace(
        head,
        origins=head.origins or (own,),
        replaced_version=head.good_version,
        restored_version=None,
    )
    return _taking_over(model, head, request.head, request.spec, request.blocks, request.origin)


def undoing(model: ModelState, head: Head, old: ModelState) -> Commit:
    """Back to a version from before a promotion. Its features have yet to meet the events since."""
    origin = (old.head.origins or head.origins[:1])[-1]
    head = replace(head, restored_version=old.head.version, replaced_version=None)
    return _taking_over(model, head, old.head, old.spec.to_json(), old.all_blocks(), origin)


def _taking_over(
    model: ModelState,
    head: Head,
    other: Head,
    spec: str,
    blocks: tuple[BlockPart, ...],
    origin: Origin,
) -> Commit:
    head = child_of(head, blocks)
    first, *later = (*head.origins, replace(origin, since_version=head.version))
    # In the live model's order, by which its cost history names the partitions.
    progress = {known.key: Progress(*known.key) for known in head.progress}
    for known in other.progress:
        progress[known.key] = replace(known, learned=known.learned + known.inherited, inherited=0)
    taken = ["topic_ids", "former_frontiers", "rejects", "scaling", "tuning", "class_names"]
    taken += ["presence", "is_split_by_label", "alone_until", "pace"]
    head = replace(
        head,
        **{name: getattr(other, name) for name in taken},
        epoch=head.epoch + 1,
        progress=tuple(progress.values()),
        held_reason=None,
        guard=guard_after_restoring(other.guard, head.version),
        origins=(first, *later[-_ORIGINS_KEPT:]),
    )
    return Commit(
        parent_id=model.head.commit_id, head=head, spec=spec, replaces=True, blocks=blocks
    )


class PromotionRequest(Request):
    def __init__(self, challenger: ModelState, origin: Origin, updates: Log, new_id: NewId) -> None:
        super().__init__(updates, new_id)
        self._challenger, self._origin = challenger, origin
        self._last_change: int | None = None

    def _is_done(self, head: Head, asked_at: Head) -> bool:
        return any(
            origin.commit_id == self._origin.commit_id and origin.since_version > asked_at.version
            for origin in head.origins
        )

    def _record(self, head: Head) -> Promotion:
        if self._last_change not in (None, last_change(head)):
            raise ModelError("another promotion or rollback came first; compare again")
        self._last_change = last_change(head)
        return Promotion(
            model_id=head.model_id,
            last_change=self._last_change,
            origin=self._origin,
            head=self._challenger.head,
            spec=self._challenger.spec.to_json(),
            blocks=self._challenger.all_blocks(),
        )
