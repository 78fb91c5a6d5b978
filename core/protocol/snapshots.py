"""When to write a snapshot, and which ones to keep."""

from collections.abc import Sequence

from streamgrad.config import Sync
from streamgrad.protocol.records import Head, KeptSnapshot

# These bound what a new reader folds after the last snapshot.
MAX_COMMITS = 2000
MIN_WEIGHTS_WRITTEN = 8_000_000
SNAPSHOTS_WORTH_WRITTEN = 4

_NO_SNAPSHOT = KeptSnapshot(
    version=0, time_ms=0, learned=0, head_offset=0, first_offset=0, weights=0, weights_written=0
)


def snapshot_due(head: Head, now_s: float, sync: Sync) -> bool:
    last = head.snapshots[-1] if head.snapshots else _NO_SNAPSHOT
    most_written = max(MIN_WEIGHTS_WRITTEN, SNAPSHOTS_WORTH_WRITTEN * last.weights)
    return (
        head.version - last.version >= MAX_COMMITS
        or head.weights_written - last.weights_written >= most_written
        or (head.total("learned") > last.learned and now_s - last.time_ms / 1000 >= sync.snapshot_s)
    )


def kept_after(
    head: Head, read_back: Sequence[KeptSnapshot], sync: Sync
) -> tuple[KeptSnapshot, ...]:
    """The newest snapshots, oldest first. One that is older than the newest kept may be trimmed."""
    kept = list(head.snapshots)
    for snapshot in read_back:
        if not kept or snapshot.version > kept[-1].version:
            kept.append(snapshot)
    return tuple(kept[-sync.snapshots_kept :])
