"""What a worker has done since its last partial: offsets, counts and costs."""

from collections.abc import Mapping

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
        self.costs = CostTally(len(starts))
        self._moved = False

    def __bool__(self) -> bool:
        return self._moved

    def add(self, scores: Scores, offsets: Array) -> None:
        _tally(scores.owners, offsets, scores.status, self._tallies)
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

    def spans(self) -> dict[int, Span]:
        """By position in the assignment, for the partitions that moved."""
        rows = zip(self.starts.items(), self._tallies.tolist(), strict=True)
        return {
            owner: Span(start, Progress(*partition, *tally))
            for owner, ((partition, start), tally) in enumerate(rows)
            if tally[_NEXT_OFFSET] > start
        }


@kernel
def _tally(owners: Array, offsets: Array, status: Array, tallies: Array) -> None:
    for event in range(len(owners)):
        outcome = _SKIPPED if status[event] == reasons.SKIPPED else _REJECTED
        tallies[owners[event], _LEARNED if status[event] == reasons.OK else outcome] += 1
        tallies[owners[event], _NEXT_OFFSET] = offsets[event] + 1
