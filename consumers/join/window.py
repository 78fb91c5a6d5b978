"""The join of one partition, as a merge of two streams by their timestamps. It reads no clock.

Decisions wait in Kafka, with only the next few queued here; the outcomes within a window of those
are held. So a few offsets are all the state that a restart needs.
"""

import math
import operator
from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from streamgrad.config import Join
from streamgrad.consumers.join.examples import MAX_DECISION_BYTES, Labeller
from streamgrad.consumers.join.outcomes import HeldOutcomes

Record = tuple[int, int, bytes | None, bytes | None]  # offset, time in ms, key, value
Labelled = list[tuple[int, bytes, list[bytes]]]  # by decision: when it was due, key, examples

MAX_AHEAD_MS = 300_000  # a decision dated later than this would hold up those behind it
RETRY_MS = 30_000  # within which a decision with the same id is the same one
_RECORD_BYTES = 250  # what Python needs for a record, besides its value
_EARLIEST_MS = 10**11  # in 1973; as seconds, it is far in the future
_OUTCOMES_A_STEP = 200
_CLOCK_SAMPLE = 5  # a stream's clock is read from several records, since one may be misdated


class Checkpoint(NamedTuple):
    next_decision: int
    first_outcome: int
    forgotten_ms: int | None  # outcomes up to then are gone; None until it is known how far
    first_decision: int | None = None  # that a later one may be a retry of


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


def mended_times(times: list[int], now_ms: int, may_be_ahead: bool) -> tuple[list[int], int]:
    """Times in seconds become milliseconds. One that cannot be right takes the next one's place.

    Also gives how many were changed.
    """
    latest = math.inf if may_be_ahead else now_ms + MAX_AHEAD_MS
    if min(times) >= _EARLIEST_MS and max(times) <= latest:
        return times, 0
    mended, following = [], now_ms
    for time_ms in reversed(times):
        time_ms *= 1000 if time_ms < _EARLIEST_MS else 1
        mended.append(following := time_ms if _EARLIEST_MS <= time_ms <= latest else following)
    return mended[::-1], sum(map(operator.ne, times, reversed(mended)))


class WindowJoin:
    def __init__(
        self,
        join: Join,
        labeller: Labeller,
        start: Checkpoint,
        counts: Counter[str],
        wait_ms: int | None = None,
    ) -> None:
        """It waits the whole window, unless it is one of several stages."""
        first = start.next_decision if start.first_decision is None else start.first_decision
        self.decisions, self.outcomes = PartitionReader(first), PartitionReader(start.first_outcome)
        self.held = HeldOutcomes(join.item)
        self.room = join.max_outcomes  # for outcomes to be held
        self.wait_ms = round(1000 * join.window_s) if wait_ms is None else wait_ms
        self._grace_ms = round(1000 * join.grace_s)
        self._before_ms = min(
            round(1000 * join.window_s), MAX_AHEAD_MS
        )  # an outcome may seem to be
        self._labeller = labeller
        self._counts = counts
        self._start, self._forgotten_ms = start, start.forgotten_ms
        self._recent: deque[tuple[int, int, bytes]] = deque()  # decisions: offset, time, key
        self._recent_times: dict[bytes, int] = {}
        self._last_times: deque[int] = deque(maxlen=_CLOCK_SAMPLE)
        self._clock_ms = -math.inf
        # Outcomes up to then may have matched decisions that were released before a restart.
        self._replayed_ms = math.inf if start.next_decision else -math.inf

    @property
    def due_ms(self) -> int | None:
        """When the next decision's wait ends, if one has been read."""
        return self.decisions.queue[0][1] + self.wait_ms if self.decisions.queue else None

    @property
    def is_full(self) -> bool:
        return len(self.held) >= self.room

    def checkpoint(self) -> Checkpoint:
        held, reached = self.held, self.decisions.first_offset
        first_outcome = held.offsets[held.first] if held else self.outcomes.first_offset
        first_decision = self._recent[0][0] if self._recent else reached
        return Checkpoint(
            max(reached, self._start.next_decision),
            first_outcome,
            self._forgotten_ms,
            first_decision,
        )

    def release(
        self, now_ms: int, quiet_ms: int | None, has_all_decisions: bool, until_ms: float = math.inf
    ) -> Labelled:
        """The examples of the decisions whose waits have ended, in their order.

        `quiet_ms` is the outcomes' time, if all that the broker has of them has been added.
        """
        labelled: Labelled = []
        queue, wait, counts = self.decisions.queue, self.wait_ms, self._counts
        while queue and queue[0][0] < self._start.next_decision:
            offset, time_ms, key, _ = queue.popleft()
            if key and time_ms <= now_ms + MAX_AHEAD_MS:
                self._is_retry(offset, time_ms, key)
        if queue and self._replayed_ms == math.inf:
            self._replayed_ms = queue[0][1] + wait
        label, match = self._labeller.examples, self.held.match
        closed_before, forgotten_ms, joined, examples = -math.inf, 0, 0, 0
        while queue:
            offset, time_ms, key, value = queue[0]
            if time_ms >= closed_before and time_ms <= now_ms + MAX_AHEAD_MS:
                closed_before = (
                    min(self._take_outcomes(time_ms + wait, now_ms, quiet_ms), until_ms) - wait
                )
                if time_ms >= closed_before or self._forgotten_ms is None:
                    break
                forgotten_ms = self._forgotten_ms
            queue.popleft()
            made: list[bytes] | str
            if time_ms >= closed_before:
                made = "misdated"
            elif not (key and value and len(value) <= MAX_DECISION_BYTES):
                made = "unreadable"
            elif self._is_retry(offset, time_ms, key):
                made = "retried"
            elif time_ms <= forgotten_ms:
                made = "stale"
            else:
                made = label(key, time_ms, value, match(key, time_ms, self._before_ms, wait))
            if isinstance(made, str):
                counts[made] += 1
            else:
                joined, examples = joined + 1, examples + len(made)
                if made:
                    labelled.append((time_ms + wait, key or b"", made))
        counts.update(joined=joined, examples=examples)
        if not queue and has_all_decisions:  # or outcomes would pile up while decisions pause
            self._take_outcomes(math.inf, now_ms, quiet_ms)
        return labelled

    def _is_retry(self, offset: int, time_ms: int, key: bytes) -> bool:
        recent, times = self._recent, self._recent_times
        while recent and recent[0][1] < time_ms - RETRY_MS - self._grace_ms:
            _, old_ms, old_key = recent.popleft()
            if times.get(old_key) == old_ms:
                del times[old_key]
        earlier_ms, times[key] = times.get(key), time_ms
        recent.append((offset, time_ms, key))
        return earlier_ms is not None and abs(time_ms - earlier_ms) <= RETRY_MS

    def _take_outcomes(self, until_ms: float, now_ms: int, quiet_ms: int | None) -> float:
        """Hold outcomes until past `until_ms`, and give the time before which none is to come."""
        queue = self.outcomes.queue
        if self._forgotten_ms is None and (queue or quiet_ms is not None):
            self._forgotten_ms = min(queue[0][1], now_ms) - 1 if queue else quiet_ms
        if self.is_full:
            self._forget(now_ms)
        while queue and self._clock_ms - self._grace_ms <= until_ms and not self.is_full:
            for _ in range(min(len(queue), _OUTCOMES_A_STEP)):
                self.held.add(*(outcome := queue.popleft()))
                self._last_times.append(outcome[1])
            self._clock_ms = sorted(self._last_times)[(len(self._last_times) - 1) // 2]
            self._forget(now_ms)
        clock_ms = min(self._clock_ms, now_ms)
        if quiet_ms is not None and not queue:
            clock_ms = max(clock_ms, quiet_ms)
        return clock_ms - self._grace_ms

    def _forget(self, now_ms: int) -> None:
        """Let go of the outcomes that no decision still to come can match."""
        coming = [decision[1] for decision in islice(self.decisions.queue, _CLOCK_SAMPLE)]
        next_ms = min([min(self._clock_ms, now_ms) - self.wait_ms, *coming])
        horizon_ms, held = next_ms - self._before_ms - self._grace_ms, self.held
        while held:
            time_ms = held.times[held.first]
            if time_ms >= horizon_ms:
                following = held.times[held.first + 1 : held.first + 1 + _CLOCK_SAMPLE]
                latest_ms = max(following) if len(following) == _CLOCK_SAMPLE else math.inf
                if latest_ms >= horizon_ms or time_ms <= latest_ms + MAX_AHEAD_MS:
                    return
                held.drop_first()  # it is dated far past those behind it, and would keep them all
                self._counts["misdated outcomes"] += 1
                continue
            if not held.drop_first() and time_ms > self._replayed_ms:
                self._counts["unmatched"] += 1
            self._forgotten_ms = max(self._forgotten_ms or 0, time_ms)
