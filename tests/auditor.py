"""Checks each commit of a simulation against the source, offset by offset."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from streamgrad.model.parameters import ENTRY, SLOT
from streamgrad.model.records import Commit, Head, Progress, decode
from streamgrad.protocol.chunks import parse_chunk
from tests.counting import counts
from tests.simulated_kafka import TOPIC


class Version(NamedTuple):
    head: Head
    slots: np.ndarray
    expected: np.ndarray  # how often each weight was to be counted


class Auditor:
    """Folds the log with code of its own."""

    def __init__(self, world, table_size, partition_slots):
        self.versions = []
        self._world, self._size, self._partition_slots = world, table_size, partition_slots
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
            commit, entries = decode(Commit, np.frombuffer(b"".join(bodies), np.uint8), ENTRY)
            if commit.parent_id == (self.versions[-1].head.commit_id if self.versions else None):
                self._audit(commit, entries)
            else:
                self._world.happened["commit that lost its race"] += 1

    def check(self, state, version=None):
        """That a reader holds exactly this version of the one history, or any."""
        known = self.versions[state.head.version if version is None else version]
        assert state.head.commit_id == known.head.commit_id, "a reader is on another history"
        assert state.weights.slots.tobytes() == known.slots.tobytes(), "readers disagree"

    def _audit(self, commit, entries):
        head, parent = commit.head, self.versions[-1] if self.versions else None
        starts_empty = parent is None or commit.replaces
        slots = np.zeros(self._size, SLOT) if starts_empty else parent.slots.copy()
        slots[entries["index"]] = entries[list(SLOT.names)]
        assert np.isfinite(slots["weight"]).all(), "a weight is not finite"
        counted = counts(slots["weight"])
        if parent is None:
            expected = np.zeros(self._size, np.int64)
            self._audited_to = {
                (head.topic_ids[TOPIC], start.partition): start.next_offset
                for start in head.progress
            }
        else:
            base = self.versions[head.restored_version] if commit.replaces else parent
            expected = base.expected.copy()
            self._expect_events(parent.head, head, counted, expected)
            self._world.happened["rollback"] += commit.replaces
        assert (counted[1:] == expected[1:]).all(), "the weights do not count each event once"
        self.versions.append(Version(head, slots, expected))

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
            assert 0 <= now.rejected - before.rejected - surely["bad"] <= deleted
            assert 0 <= now.skipped - before.skipped - surely["tombstone"] <= deleted
            assert missing <= now.lost - before.lost <= deleted, "the count of lost offsets is off"
            self._world.happened["event lost to retention"] += missing
