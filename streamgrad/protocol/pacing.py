"""Keeps several workers abreast in a backlog, so that the model meets its events in time order."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from streamgrad.errors import Unavailable
from streamgrad.model.records import Head, Pace, Partition, Progress
from streamgrad.protocol.ports import NO_HORIZON, Horizon, Topics

_BACKLOG_EVENTS = 1000  # at least; and
_BACKLOG_PARTIALS = 5  # times what a partition's last partial held
_LOOK_EVERY_S = 2.0
_PATIENCE_S = 4.0  # with a partition that does not move
_STRIDES_AHEAD = 2

WINDOW_STRIDE_MS = 10_000.0  # the most that one of several workers' partials spans
SPLIT_SHARE = 0.2  # of the labels' variance, that the partition explains


@dataclass
class _Other:
    progress: Progress
    moved_s: float
    last_step: int = 0
    backlog_end: int = 0


class Pacer:
    """It waits only for a backlog that it has seen, so a wrong clock holds nobody for good."""

    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._others: dict[Partition, _Other] = {}
        self._looked_s = -math.inf

    def horizon(self, head: Head, own: Collection[Partition], now_s: float) -> Horizon:
        timed = [progress for progress in head.progress if progress.reached_ms is not None]
        ours = [progress for progress in timed if progress.key in own]
        self._note([progress for progress in timed if progress.key not in own], now_s)
        awaited = [
            other.progress
            for other in self._others.values()
            if other.progress.next_offset < other.backlog_end
            and now_s - other.moved_s < _PATIENCE_S
        ]
        if not awaited or not ours:
            return NO_HORIZON
        earliest, own_latest = min(awaited, key=_reached), max(ours, key=_reached)
        stride_ms = max(earliest.stride_ms, own_latest.stride_ms)
        is_last = _reached(own_latest) <= _reached(earliest)
        return Horizon(_reached(earliest) + _STRIDES_AHEAD * stride_ms, at_least=int(is_last))

    def _note(self, others: Sequence[Progress], now_s: float) -> None:
        self._others = {p.key: self._others.get(p.key) or _Other(p, now_s) for p in others}
        for progress, other in zip(others, self._others.values(), strict=True):
            if progress != other.progress:
                other.last_step = progress.next_offset - other.progress.next_offset
                other.progress, other.moved_s = progress, now_s
        if not others or now_s - self._looked_s < _LOOK_EVERY_S:
            return
        self._looked_s = now_s
        with suppress(Unavailable):
            for partition, end in self._topics.end_offsets(self._others).items():
                other = self._others[partition]
                usual = max(_BACKLOG_EVENTS, _BACKLOG_PARTIALS * other.last_step)
                if other.backlog_end <= other.progress.next_offset < end - usual:
                    other.backlog_end, other.moved_s = end, now_s


def _reached(progress: Progress) -> float:
    return progress.reached_ms or 0.0


def has_one_reader(head: Head) -> bool:
    """A warm-up must see all kinds of event. A young model must sync so often that one worker
    gets through its first backlog sooner than several.
    """
    is_young = _events_read(head) < head.alone_until
    is_light = head.pace is not None and head.pace.is_light
    return head.scaling is None or is_young or is_light or head.is_split_by_label


def _events_read(head: Head) -> int:
    return sum(map(head.total, ("learned", "rejected", "skipped", "lost")))


def next_pace(head: Head, alone_rate: float) -> Pace | None:
    """Several workers must sync every few seconds of the events' time to keep their windows
    whole. Where few events come in that time, one worker is both quicker and exact.
    """
    if (pace := head.pace) is None or not head.progress:
        return pace
    now_ms, events = max(map(_reached, head.progress)), _events_read(head)
    if pace.since_ms is None:
        return Pace(now_ms, events, pace.is_light)
    enough = alone_rate * (2 if pace.is_light else 1) / 1000  # a millisecond
    passed_ms, count = abs(now_ms - pace.since_ms), events - pace.since_events
    if passed_ms < WINDOW_STRIDE_MS and count < enough * WINDOW_STRIDE_MS:
        return pace
    return Pace(now_ms, events, count < enough * passed_ms)


def is_split_by_label(head: Head) -> bool:
    """A worker that sees mostly one class learns what no merge can put right."""
    counts, sums, squares = (
        np.array([p.labels for p in head.progress if p.labels[0]]).reshape(-1, 3).T
    )
    if len(counts) < 2 or counts.sum() < 100:
        return False
    of_mean = sums.sum() ** 2 / counts.sum()
    total, between = squares.sum() - of_mean, (sums**2 / counts).sum() - of_mean
    by_chance = 3 * len(counts) * total / counts.sum()
    share = SPLIT_SHARE / (2 if head.is_split_by_label else 1)
    return bool(total > 1e-12 * of_mean and between - by_chance > share * total)
