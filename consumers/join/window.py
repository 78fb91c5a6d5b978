"""The join of one partition, as a merge of two streams by their timestamps. It reads no clock.

Decisions wait in Kafka, with only the next few queued here; the outcomes within a window of those
are held. So two offsets are all the state that a restart needs.
"""

import math
from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from streamgrad.config import Join
from streamgrad.consumers.join.examples import MAX_DECISION_BYTES, Labeller

Record = tuple[int, int, bytes | None, bytes | None]  # offset, time in ms, key, value

MAX_AHEAD_MS = 300_000  # a decision dated later than this would hold up those behind it
_RECORD_BYTES = 250  # what Python needs for a record, besides its value
_OUTCOMES_A_STEP = 200
_CLOCK_SAMPLE = 5  # a stream's clock is read from several records, since one may be misdated


class Checkpoint(NamedTuple):
    next_decision: int
    first_outcome: int
    forgotten_ms: int | None  # outcomes up to then are gone; None until it is known how far


class PartitionReader:
    """What has been read of a partition, and is not used yet."""

    def __init__(self, next_offset: int) -> None:
        self.queue: deque[Record] = deque()
        self.next_offset = next_offset
        self._batches: deque[tuple[int, int]] = deque()  # the last offset and the size of each
        self._bytes = 0

    def add(self, records: Sequence[Record], value_bytes: int) -> None:
        self.queue.extend(records)
        self.next_offset = records[-1][0] + 1
        self._batches.append((records[-1][0], value_bytes + _RECORD_BYTES * len(records)))
        self._bytes += self._batches[-1][1]

    @property
    def first_offset(self) -> int:
        return self.queue[0][0] if self.queue else self.next_offset

    def queued_bytes(self) -> int:
        while self._batches and self._batches[0][0] < self.first_offset:
            self._bytes -= self._batches.popleft()[1]
        return self._bytes


class WindowJoin:
    def __init__(
        self, join: Join, labeller: Labeller, start: Checkpoint, counts: Counter[str]
    ) -> None:
        self.decisions, self.outcomes = (
            PartitionReader(start.next_decision),
            PartitionReader(start.first_outcome),
        )
        self.held: deque[Record] = deque()
        self._window_ms, self._grace_ms = round(1000 * join.window_s), round(1000 * join.grace_s)
        self._labeller = labeller
        self._counts = counts
        self._forgotten_ms = start.forgotten_ms
        self._by_key: dict[bytes | None, list[Record]] = {}
        self._used: set[int] = set()
        self._last_times: deque[int] = deque(maxlen=_CLOCK_SAMPLE)
        self._clock_ms = -math.inf
        # Outcomes up to then may have matched decisions that were released before a restart.
        self._replayed_ms = math.inf if start.next_decision else -math.inf

    def checkpoint(self) -> Checkpoint:
        first_outcome = self.held[0][0] if self.held else self.outcomes.first_offset
        return Checkpoint(self.decisions.first_offset, first_outcome, self._forgotten_ms)

    def overdue_ms(self, now_ms: int) -> int:
        """How long ago the window of the next decision closed."""
        queue = self.decisions.queue
        return max(now_ms - queue[0][1] - self._window_ms, 0) if queue else 0

    def release(
        self, now_ms: int, quiet_ms: int | None, has_all_decisions: bool
    ) -> tuple[list[bytes], list[bytes]]:
        """The keys and examples of the decisions whose windows have closed, in their order.

        `quiet_ms` is the outcomes' time, if all that the broker has of them has been added.
        """
        keys: list[bytes] = []
        examples: list[bytes] = []
        queue, waiting, window = self.decisions.queue, len(self.decisions.queue), self._window_ms
        if queue and self._replayed_ms == math.inf:
            self._replayed_ms = queue[0][1] + window
        label, by_key = self._labeller.examples, self._by_key
        closed_before, forgotten_ms, dropped = -math.inf, 0, 0
        while queue:
            _, time_ms, key, value = queue[0]
            if time_ms >= closed_before and time_ms <= now_ms + MAX_AHEAD_MS:
                closed_before = self._take_outcomes(time_ms + window, now_ms, quiet_ms) - window
                if time_ms >= closed_before or self._forgotten_ms is None:
                    break
                forgotten_ms = self._forgotten_ms
            queue.popleft()
            if not forgotten_ms < time_ms < closed_before:
                self._counts["stale" if time_ms <= forgotten_ms else "misdated"] += 1
                dropped += 1
                continue
            made = None
            if key and value and len(value) <= MAX_DECISION_BYTES:
                made = label(key, value, self._match(key, time_ms) if key in by_key else ())
            if made is None:
                self._counts["unreadable"] += 1
                dropped += 1
            else:
                examples += made
                keys += [key] * len(made)  # type: ignore[list-item]
        self._counts["joined"] += waiting - len(queue) - dropped
        self._counts["examples"] += len(examples)
        if not queue and has_all_decisions:  # or outcomes would pile up while decisions pause
            self._take_outcomes(math.inf, now_ms, quiet_ms)
        return keys, examples

    def _take_outcomes(self, until_ms: float, now_ms: int, quiet_ms: int | None) -> float:
        """Hold outcomes until past `until_ms`, and give the time before which none is to come."""
        queue = self.outcomes.queue
        if self._forgotten_ms is None and (queue or quiet_ms is not None):
            self._forgotten_ms = min(queue[0][1], now_ms) - 1 if queue else quiet_ms
        while queue and self._clock_ms - self._grace_ms <= until_ms:
            for _ in range(min(len(queue), _OUTCOMES_A_STEP)):
                outcome = queue.popleft()
                self.held.append(outcome)
                self._by_key.setdefault(outcome[2], []).append(outcome)
                self._last_times.append(outcome[1])
            self._clock_ms = sorted(self._last_times)[(len(self._last_times) - 1) // 2]
            self._forget(now_ms)
        clock_ms = min(self._clock_ms, now_ms)
        if quiet_ms is not None and not queue:
            clock_ms = max(clock_ms, quiet_ms)
        return clock_ms - self._grace_ms

    def _match(self, key: bytes, time_ms: int) -> list[bytes | None]:
        near = [o for o in self._by_key[key] if abs(o[1] - time_ms) <= self._window_ms]
        self._used.update([outcome[0] for outcome in near])
        return [outcome[3] for outcome in near]

    def _forget(self, now_ms: int) -> None:
        """Let go of the outcomes that no decision still to come can match."""
        coming = [decision[1] for decision in islice(self.decisions.queue, _CLOCK_SAMPLE)]
        next_ms = min([min(self._clock_ms, now_ms) - self._window_ms, *coming])
        horizon_ms = next_ms - self._window_ms - self._grace_ms
        while self.held and self.held[0][1] < horizon_ms:
            offset, time_ms, key, _ = self.held.popleft()
            del self._by_key[key][0]
            if not self._by_key[key]:
                del self._by_key[key]
            if offset in self._used:
                self._used.remove(offset)
            elif time_ms > self._replayed_ms:
                self._counts["unmatched"] += 1
            self._forgotten_ms = max(self._forgotten_ms or 0, time_ms)
