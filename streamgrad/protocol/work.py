"""What a worker has done since its last partial: offsets, counts and costs."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from streamgrad.events import reasons
from streamgrad.jit import Array, kernel
from streamgrad.model.costs import CostTally, Scores
from streamgrad.model.records import Partition, Progress, Span
from streamgrad.protocol.ports import Batch

_NEXT_OFFSET, _LEARNED, _REJECTED, _SKIPPED, _LOST = range(5)


class Work:
    def __init__(self, starts: Mapping[Partition, int]) -> None:
        self.starts = dict(starts)
        self.events = 0
        self._owners = {partition: owner for owner, partition in enumerate(starts)}
        self._tallies = np.zeros((len(starts), 5), np.int64)
        self._tallies[:, _NEXT_OFFSET] = list(starts.values())
        self._labels = np.zeros((len(starts), 3))
        self.first_ms: float | None = None  # the time of the first event,
        self.reached_ms: float | None = None  # and of the next
        self.costs = CostTally(len(starts))
        self._moved = False

    def __bool__(self) -> bool:
        return self._moved

    def add(self, scores: Scores, offsets: Array) -> None:
        _tally(scores, offsets, self._tallies, self._labels)
        self.costs.add(scores)
        self.events += len(offsets)
        self._moved = True

    def pass_gaps(self, batch: Batch) -> None:
        """Move over offsets that hold no event: markers at the end, and what retention took."""
        for offsets, is_loss in ((batch.starts, True), (batch.ends, False)):
            for partition, offset in offsets.items():
                tally = self._tallies[self._owners[partition]]
                if offset > tally[_NEXT_OFFSET]:
                    tally[_LOST] += is_loss * (offset - tally[_NEXT_OFFSET])
                    tally[_NEXT_OFFSET] = offset
                    self._moved = True

    def next_offsets(self) -> dict[Partition, int]:
        return dict(zip(self.starts, self._tallies[:, _NEXT_OFFSET].tolist(), strict=True))

    def spans(self, timed: Collection[Partition] = ()) -> dict[int, Span]:
        """By position in the assignment: the partitions that moved, and those to give a time."""
        reached_ms = self.reached_ms
        stride_ms = (
            0.0
            if reached_ms is None or self.first_ms is None
            else max(reached_ms - self.first_ms, 0.0)
        )
        rows = zip(self.starts.items(), self._tallies.tolist(), self._labels.tolist(), strict=True)
        spans = {}
        for owner, ((partition, start), tally, labels) in enumerate(rows):
            if tally[_NEXT_OFFSET] > start or (reached_ms is not None and partition in timed):
                values: tuple[Any, ...] = *partition, *tally, tuple(labels), reached_ms, stride_ms
                spans[owner] = Span(start, Progress(*values))
        return spans


@kernel
def _tally(scores: Scores, offsets: Array, tallies: Array, labels: Array) -> None:
    for event in range(len(offsets)):
        owner, status, label = scores.owners[event], scores.status[event], scores.labels[event]
        outcome = _SKIPPED if status == reasons.SKIPPED else _REJECTED
        tallies[owner, _LEARNED if status == reasons.OK else outcome] += 1
        tallies[owner, _NEXT_OFFSET] = offsets[event] + 1
        if status == reasons.OK:
            labels[owner, 0] += 1
            labels[owner, 1] += label
            labels[owner, 2] += label * label
