"""Decides when servers must stay on an earlier version, and when they may move on.

Drift makes a model cost more for a while, but then an old version is worse still. So the cost
counts as diverged only where it is far above that of always predicting the *former* mean label,
and labels count as collapsed only where they have all but stopped varying.
"""

import math

import numpy as np
from msgspec.structs import astuple, replace

from streamgrad.config.model import LABEL_KINDS
from streamgrad.learners.losses.base import Loss
from streamgrad.model.costs import COLUMNS, Sums
from streamgrad.model.records import Commit, Guard, Head, Tally
from streamgrad.model.state import ModelState

COST_DIVERGED, LABELS_COLLAPSED = HELD_REASONS = ("cost_diverged", "labels_collapsed")

WINDOW_EVENTS = 1000
COSTLY_EVENTS = 3000  # in a row, before servers are held
FLAT_EVENTS = 2000  # at least
MISSING_LABELS = 50  # that were due and did not come
_MAX_FLAT_EVENTS = {"binary": 1e9, "quantity": 1e5}
_FAR_WORSE = {"binary": 2.0, "quantity": 4.0}
_RECOVERED = 1.1
_FLAT, _VARIED_AGAIN = 1 / 100, 1 / 30  # of the usual variance of 0/1 labels
_MEMORY_EVENTS = 200_000
_COLUMNS = [Sums._fields.index(name) for name in Tally.__struct_fields__]
_NO_EVENTS = Tally()


def judged(commit: Commit, parent: ModelState, is_enabled: bool) -> Head:
    """The commit's head, with the guard's verdict on the events that it absorbs."""
    head = commit.head
    if not is_enabled:
        return replace(head, held_reason=None, guard=Guard(trusted_version=head.version))
    judge = _Judge(head, parent.loss)
    for costs in commit.costs:
        for block in np.frombuffer(costs.blocks).reshape(-1, COLUMNS)[:, _COLUMNS].tolist():
            judge.add(Tally(*block))
    # Weights that have blown up give no costs, only rejects.
    overflows = head.rejects.get("not_finite", 0) - parent.head.rejects.get("not_finite", 0)
    if overflows > head.total("learned") - parent.head.total("learned"):
        judge.add_costly(overflows)
    # A commit without events, such as one that lists a snapshot, is as good as its parent.
    is_clean = judge.is_clean() if commit.costs else head.guard.trusted_version == head.version - 1
    trusted = head.version if is_clean else head.guard.trusted_version
    guard = Guard(
        trusted_version=trusted,
        usual=judge.usual,
        window=judge.window,
        flat=judge.flat,
        costly_events=judge.costly_events,
    )
    good_version = trusted if judge.reason else head.version
    return replace(head, guard=guard, held_reason=judge.reason, good_version=good_version)


def explain_hold(head: Head) -> str:
    cause = (
        "The labels have stopped varying; check their feed."
        if head.held_reason == LABELS_COLLAPSED
        else "The cost has diverged; check the events and the rate."
    )
    return f"{cause} Servers and `export` stay on version {head.good_version}."


class _Judge:
    def __init__(self, head: Head, loss: Loss) -> None:
        guard = head.guard
        self.usual, self.window, self.flat = guard.usual, guard.window, guard.flat
        self.costly_events, self.reason = guard.costly_events, head.held_reason
        self._loss, self._kind = loss, LABEL_KINDS[loss.name]
        self._latest = _NO_EVENTS

    def add(self, block: Tally) -> None:
        if not (block.weight > 0 and math.isfinite(block.cost + block.label_squared)):
            return
        self._latest, self.window = block, _sum(self.window, block)
        runs = (_sum(self.flat, block), block)
        self.flat = next((run for run in runs if self._is_flat(run, _FLAT)), _NO_EVENTS)
        if self.flat.events >= FLAT_EVENTS and self._has_varied():
            enough = self._telling_events(_mean(self.flat))
            if self.flat.events >= enough:
                self.reason, self.window = LABELS_COLLAPSED, _NO_EVENTS
                # However long it has lasted, its end must show quickly.
                self.flat = _at_most(self.flat, enough)
        if self.reason:
            self._release_if_recovered()
        elif self.window.events >= WINDOW_EVENTS > self.flat.events:
            self._close_window()

    def add_costly(self, events: float) -> None:
        self.costly_events += events
        if self.costly_events >= COSTLY_EVENTS:
            self.reason = self.reason or COST_DIVERGED

    def is_clean(self) -> bool:
        """Whether there is not even a first sign of trouble."""
        if self.reason or self.costly_events:
            return False
        if not self.usual.weight:
            return True
        if self._costs_more(_sum(self.window, _at_most(self.usual, 50)), _FAR_WORSE[self._kind]):
            return False
        if not self._has_varied():
            return True
        if self.flat.events and self.flat.events * self._rarity(_mean(self.flat)) > 8:
            return False
        # A collapse may have begun within the last block.
        usual, latest = _mean(self.usual), _mean(self._latest)
        shortfall = max(usual / 2 - latest, (1 - usual) / 2 - (1 - latest))
        return not self._loss.is_binary or shortfall * self._latest.events < 4

    def _close_window(self) -> None:
        window, self.window = self.window, _NO_EVENTS
        if self.usual.weight and self._costs_more(window, _FAR_WORSE[self._kind]):
            self.add_costly(window.events)
            return
        self.costly_events, self.usual = 0.0, _sum(self.usual, window)
        self.usual = _at_most(self.usual, max(_MEMORY_EVENTS, 10 * self._recovery_events()))

    def _release_if_recovered(self) -> None:
        if self.window.events < self._recovery_events():
            return
        window, self.window = self.window, _NO_EVENTS
        if self._has_varied() and self._is_flat(window, _VARIED_AGAIN):
            return
        if not (self.usual.weight and self._costs_more(window, _RECOVERED)):
            self.reason, self.costly_events = None, 0.0

    def _costs_more(self, events: Tally, factor: float) -> bool:
        """Than the usual cost, and than predicting the usual mean would on these events."""
        stale = self._loss.constant_cost(_mean(self.usual), _mean(events), _variance(events))
        return events.cost / events.weight > factor * max(
            stale, self.usual.cost / self.usual.weight
        )

    def _has_varied(self) -> bool:
        return self.usual.weight > 0 and not _is_constant(self.usual)

    def _is_flat(self, events: Tally, share: float) -> bool:
        """One outlier can set a number's usual variance, so only a constant one counts as flat."""
        if not self._loss.is_binary or not self.usual.weight:
            return _is_constant(events)
        return _variance(events) <= share * _variance(self.usual)

    def _rarity(self, value: float) -> float:
        """At least this share of labels usually differs from `value`; exact for 0/1 labels."""
        distance = (_mean(self.usual) - value) ** 2
        return distance / (distance + _variance(self.usual))

    def _telling_events(self, value: float) -> float:
        """How many labels in a row cannot be `value` by chance."""
        events = MISSING_LABELS / max(self._rarity(value), 1e-12)
        return min(max(events, FLAT_EVENTS), _MAX_FLAT_EVENTS[self._kind])

    def _recovery_events(self) -> float:
        if not self._loss.is_binary or not self._has_varied():
            return FLAT_EVENTS
        return self._telling_events(round(_mean(self.usual)))


def _sum(first: Tally, second: Tally) -> Tally:
    return Tally(*map(float.__add__, astuple(first), astuple(second)))


def _at_most(tally: Tally, events: float) -> Tally:
    """The same means, counting for no more than `events`."""
    if tally.events <= events:
        return tally
    return Tally(float(events), *(total * events / tally.events for total in astuple(tally)[1:]))


def _mean(tally: Tally) -> float:
    return tally.label / tally.weight if tally.weight else 0.0


def _variance(tally: Tally) -> float:
    return max(tally.label_squared / tally.weight - _mean(tally) ** 2, 0.0)


def _is_constant(tally: Tally) -> bool:
    return _variance(tally) <= 1e-12 * _mean(tally) ** 2
