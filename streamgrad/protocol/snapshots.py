"""When to write a snapshot, which ones to keep, and how much of the log they need.

A log can only lose its beginning. So that an old snapshot does not keep every later commit
alive, it is copied to the end of the log once enough commits lie after it.
"""

import math
import sys
from collections.abc import Sequence

from streamgrad.config import Sync
from streamgrad.model.records import Head, KeptSnapshot

# These bound what a new reader folds after the last snapshot.
MAX_COMMITS = 2000
SNAPSHOTS_WORTH_OF_COMMITS = 3.0
# A copy must free this many times its own size in commits.
COMMITS_A_COPY = 2.0

_NO_SNAPSHOT = KeptSnapshot(
    version=0,
    time_ms=0,
    learned=0,
    head_offset=0,
    first_offset=0,
    size_bytes=0,
    commit_bytes=0,
    commit_bytes_at_write=0,
    suspect=False,
)


def snapshot_due(head: Head, now_s: float, sync: Sync) -> bool:
    last = head.snapshots[-1] if head.snapshots else _NO_SNAPSHOT
    most_bytes = max(sync.snapshot_mb * 1e6, SNAPSHOTS_WORTH_OF_COMMITS * last.size_bytes)
    # A commit that only lists a snapshot must not call for the next one.
    return head.version - last.version >= MAX_COMMITS or (
        head.total("learned") != last.learned
        and (
            head.commit_bytes - last.commit_bytes >= most_bytes
            or now_s - last.time_ms / 1000 >= sync.snapshot_s
        )
    )


def base_of(head: Head, version: int) -> KeptSnapshot | None:
    """The snapshot from which `version` is folded; with None, that is the log's first commit."""
    return next((kept for kept in reversed(head.snapshots) if kept.version <= version), None)


def log_start(head: Head) -> int:
    """The first offset that is needed for the latest, the pinned and the kept versions."""
    if len(head.snapshots) < 2:
        return 0
    needed = [head.snapshots[-1].head_offset, *(kept.first_offset for kept in head.snapshots)]
    return min(needed + [base.head_offset for base in _folded(head).values()])


def _folded(head: Head) -> dict[int, KeptSnapshot]:
    """The pinned versions that have no snapshot of their own, each with its base."""
    bases = {version: base_of(head, version) for version in head.pinned_versions}
    return {v: base or _NO_SNAPSHOT for v, base in bases.items() if not base or base.version != v}


def version_to_copy(head: Head, sync: Sync) -> int | None:
    """The version that lies first in the log, if copying it and the next ones frees enough."""
    if not head.snapshots:
        return None
    *older, newest = head.snapshots
    places = [(kept.commit_bytes_at_write, kept.size_bytes, kept.version) for kept in older]
    for version, base in _folded(head).items():
        if version < newest.version:
            places.append((base.commit_bytes, newest.size_bytes, version))
    places = sorted(place for place in places if place[0] < newest.commit_bytes)
    copied_bytes = 0
    for at, (_, size_bytes, _) in enumerate(places, 1):
        copied_bytes += size_bytes
        freed_bytes = (places[at][0] if at < len(places) else newest.commit_bytes) - places[0][0]
        if freed_bytes >= max(COMMITS_A_COPY * copied_bytes, sync.snapshot_mb * 1e6):
            return places[0][2]
    return None


def kept_after(
    head: Head, read_back: Sequence[KeptSnapshot], sync: Sync
) -> tuple[KeptSnapshot, ...]:
    """The snapshots to keep, oldest first: dense near the present, and sparse far back."""
    by_version, pinned = {kept.version: kept for kept in head.snapshots}, head.pinned_versions
    for snapshot in read_back:
        known = by_version.get(snapshot.version)
        is_wanted = snapshot.version > max(by_version, default=-1) or snapshot.version in pinned
        if snapshot.first_offset > known.first_offset if known else is_wanted:
            by_version[snapshot.version] = snapshot
    kept = [by_version[version] for version in sorted(by_version)]
    bases = {max((version for version in by_version if version <= v), default=None) for v in pinned}
    while len(kept) > sync.snapshots_kept:
        spare = [at for at in range(len(kept) - 1) if kept[at].version not in bases]
        del kept[min(spare, key=lambda at: _worth(kept, at, sync))]
    return tuple(kept)


def _worth(kept: list[KeptSnapshot], at: int, sync: Sync) -> float:
    """How much older the next choice would be without this snapshot, as a factor."""
    ages_s = [max(kept[-1].time_ms - snapshot.time_ms, 0) / 1000 for snapshot in kept]
    if at == 0:
        return 0.0 if ages_s[1] >= sync.rollback_s else math.inf
    if at == 1 and ages_s[0] >= sync.rollback_s:
        return sys.float_info.max  # it must grow old enough to take the oldest one's place
    newest_gap_s = ages_s[-2] + 0.001
    return (ages_s[at - 1] + newest_gap_s) / (ages_s[at + 1] + newest_gap_s)
