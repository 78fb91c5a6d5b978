"""Checks each commit of a simulation against the source, offset by offset."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamgrad.features.computed.table import ROW
from streamgrad.learners.network.shape import DENSE
from streamgrad.model.records import Commit, Head, Progress
from streamgrad.model.windows import WINDOW_BLOCK, window_blocks
from streamgrad.protocol import chunks
from streamgrad.protocol.chunks import parse_chunk
from testbed.counting import counts
from testbed.simulation.kafka import TOPIC


class Version(NamedTuple):
    head: Head
    slots: dict  # by block
    expected: np.ndarray  # how often each weight was to be counted
    audited_to: dict


class Auditor:
    """Folds the log with code of its own."""

    def __init__(self, world, family, partition_slots):
        self.versions = []
        self._world, self._family, self._partition_slots = world, family, partition_slots
        self._bodies = {}
        self._audited_to = {}  # by topic id and partition

    def see(self, message):
        chunk = parse_chunk(message)
        if chunk is None or chunk.kind is not Commit:
            return
        bodies = self._bodies.setdefault(chunk.record_id, [])
        if chunk.number != len(bodies):
            return
        bodies.append(chunk.body)
        if chunk.is_last:
            commit = chunks.decode(Commit, np.frombuffer(b"".join(bodies), np.uint8), chunk.version)
            if commit.parent_id == (self.versions[-1].head.commit_id if self.versions else None):
                self._audit(commit)
            else:
                self._world.happened["commit that lost its race"] += 1

    def check(self, state, version=None):
        """That a reader holds exactly this version of the one history, or any."""
        known = self.versions[state.head.version if version is None else version]
        assert state.head.commit_id == known.head.commit_id, "a reader is on another history"
        for name, slots in state.parameters.slots.items():
            # A version that is held has the windows of a later one.
            allowed = self.versions[known.head.version :] if name == WINDOW_BLOCK else [known]
            assert any(slots.tobytes() == v.slots[name].tobytes() for v in allowed), (
                "readers disagree"
            )

    def _audit(self, commit):
        head, parent = commit.head, self.versions[-1] if self.versions else None
        starts_empty = parent is None or commit.replaces
        slots = {
            block.name: np.zeros(block.rows, block.types.slot)
            if starts_empty
            else parent.slots[block.name].copy()
            for block in (*self._family.blocks, *window_blocks(self._family.spec))
        }
        for part in commit.blocks:
            slots[part.name][part.rows["index"]] = part.rows[["gain", "values"]]
            self._world.happened["dense layers merged"] += part.name == DENSE
            is_finite = part.name == WINDOW_BLOCK or np.isfinite(part.rows["values"]).all()
            assert is_finite, "a weight is not finite"
        if WINDOW_BLOCK in slots:
            in_windows = slots[WINDOW_BLOCK].view(ROW)["sums"][1:, 0].sum()
            read = head.total("learned") + head.total("rejected")
            assert in_windows == read, "the windows do not count each event once"
            self._world.happened["event in a window"] += bool(read)
        values = {name: rows["values"] for name, rows in slots.items()}
        predictor = self._family.predictor(values, np.frombuffer(head.tuning), None)
        counted = counts(self._family.feature_weights(predictor))
        if parent is None:
            expected = np.zeros_like(counted)
            self._audited_to = {
                (head.topic_ids[TOPIC], start.partition): start.next_offset
                for start in head.progress
            }
        elif commit.spec:
            by_id = {version.head.commit_id: version.head.version for version in self.versions}
            taken = head.restored_version
            base = self.versions[by_id[head.origins[-1].commit_id] if taken is None else taken]
            expected, self._audited_to = base.expected.copy(), dict(base.audited_to)
            self._expect_events(base.head, head, counted, expected)
            self._world.happened["promotion" if head.restored_version is None else "undoing"] += 1
        else:
            base = self.versions[head.restored_version] if commit.replaces else parent
            expected = base.expected.copy()
            self._expect_events(parent.head, head, counted, expected)
            self._world.happened["rollback"] += commit.replaces
        assert (counted[1:] == expected[1:]).all(), "the weights do not count each event once"
        self.versions.append(Version(head, slots, expected, dict(self._audited_to)))

    def _expect_events(self, parent, head, counted, expected):
        incarnations, topic_id = self._world.incarnations, head.topic_ids[TOPIC]
        earlier = {progress.partition: progress for progress in parent.progress}
        for now in head.progress:
            before = earlier.get(now.partition, Progress(TOPIC, now.partition))
            first = self._audited_to.get((topic_id, now.partition), 0)
            self._audited_to[topic_id, now.partition] = now.next_offset
            assert now.next_offset >= first, "the frontier went back"
            if now == replace(before, next_offset=first):
                continue
            stored = incarnations[topic_id][now.partition]
            assert now.next_offset <= len(stored.items), "the frontier is past the end"
            learned, surely, missing = 0, {"bad": 0, "tombstone": 0, "marker": 0}, 0
            for offset in range(first, now.next_offset):
                event, is_deleted = stored.items[offset], offset < stored.start
                if event.kind != "good":
                    surely[event.kind] += not is_deleted
                    if event.kind == "bad" and not is_deleted:
                        reject = now.partition, offset, event.payload
                        assert reject in self._world.rejected, "a reject was counted but lost"
                elif is_deleted and not counted[event.slot]:
                    missing += 1
                else:
                    learned += 1
                    expected[event.slot] += 1
            expected[self._partition_slots[now.partition]] += learned
            deleted = max(min(stored.start, now.next_offset) - first, 0)
            assert now.learned - before.learned == learned, "the count of learned events is off"
            assert 0 <= now.rejected - before.rejected - surely["bad"] <= deleted, (
                "the count of rejects is off"
            )
            assert 0 <= now.skipped - before.skipped - surely["tombstone"] <= deleted, (
                "the count of skips is off"
            )
            assert missing <= now.lost - before.lost <= deleted, "the count of lost offsets is off"
            self._world.happened["event lost to retention"] += missing
