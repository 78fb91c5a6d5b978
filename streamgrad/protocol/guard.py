"""Decides when servers must stay on an earlier version, and when they may move on.

Events are judged a window at a time, against the usual ones before them and against how much
windows usually vary. Labels that jump to another rate or scale are held until they return. Any
other jump in the served cost starts a *trial*: workers score fresh events with the trusted version
too, and the better of the two is served.
"""

import math
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from streamgrad.learners.losses.base import Loss
from streamgrad.model.costs import COLUMNS, Sums
from streamgrad.model.records import Commit, Guard, Head, Tally
from streamgrad.model.state import ModelState

COST_DIVERGED, LABELS_CHANGED, LABELS_COLLAPSED = HELD_REASONS = (
    "cost_diverged",
    "labels_changed",
    "labels_collapsed",
)

WINDOW_EVENTS = 1000  # at least; and enough for
_RARER_LABELS = 17  # of the rarer class
_WINDOWS_TO_HOLD = 3
_USUAL_WINDOWS = 20
_VARIANCE_WINDOWS = 100
_DEVIATIONS = 4  # of the usual windows, that make a jump; and at least
_LABEL_JUMP, _MIRROR_JUMP, _COST_JUMP = map(math.log, (6, 3.4, 1.25))
_SHARE_JUMP = 8
_WORSE, _AS_GOOD = 1.2, 1.03  # times the trusted version's cost
_WINDOWS_TO_DECIDE = 2
_WINDOWS_TO_ACCEPT = 30  # of a lasting rise in the cost
_WINDOWS_TO_RESTORE = 8
_OVERFLOWS_TO_HOLD = 3000

_NAMES = ["served_cost" if name == "cost" else name for name in Tally.__struct_fields__]
_COLUMNS = [Sums._fields.index(name) for name in _NAMES]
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
        judge.add_overflows(overflows)
    # A commit without events, such as one that lists a snapshot, is as good as its parent.
    is_clean = judge.is_clean() if commit.costs else head.guard.trusted_version == head.version - 1
    trusted = head.version if is_clean else head.guard.trusted_version
    guard = replace(judge.guard, trusted_version=trusted)
    good_version = trusted if judge.reason else head.version
    return replace(head, guard=guard, held_reason=judge.reason, good_version=good_version)


def version_on_trial(head: Head) -> int | None:
    """The version that workers are to score events with too."""
    has_labels = head.held_reason in (None, COST_DIVERGED)
    return head.guard.trusted_version if head.guard.is_on_trial and has_labels else None


def version_to_restore(head: Head) -> int | None:
    """The trusted one, if bad labels are over and the model is slow to unlearn them."""
    is_slow = head.guard.had_bad_labels and head.guard.lead <= -_WINDOWS_TO_RESTORE
    return head.guard.trusted_version if is_slow and head.held_reason == COST_DIVERGED else None


def guard_after_restoring(old: Guard, version: int) -> Guard:
    kept = {
        name: getattr(old, name) for name in ("usual", "windows", "level_variance", "cost_variance")
    }
    return Guard(trusted_version=version, **kept)


def explain_guard(head: Head) -> str | None:
    if head.held_reason is None:
        trusted = head.guard.trusted_version
        comparing = f"The cost has jumped; the model is being compared with version {trusted}."
        return comparing if head.guard.is_on_trial else None
    cause = {
        LABELS_COLLAPSED: "The labels have stopped varying; check their feed.",
        LABELS_CHANGED: "The labels' rate or scale has jumped; check their feed, "
        "or accept that with `rollback --to latest`.",
    }.get(head.held_reason, "The newest version does worse on fresh events than an earlier one.")
    return f"{cause} Servers and `export` stay on version {head.good_version}."


class _Judge:
    def __init__(self, head: Head, loss: Loss) -> None:
        self.guard, self.reason, self._loss = head.guard, head.held_reason, loss

    def add(self, block: Tally) -> None:
        if not (block.weight > 0 and math.isfinite(sum(astuple(block)))):
            return
        size = self._window_events()
        tail = _sum(_at_most(self.guard.tail, max(size / 4 - block.events, 0)), block)
        self._set(window=_sum(self.guard.window, block), tail=tail)
        if (window := self.guard.window).events >= size:
            self._set(window=_NO_EVENTS, costly_events=0.0)
            if (self.reason and self.guard.usual.weight) or self._knows_the_usual():
                self._judge(window)
            else:
                self.reason = None
                self._absorb(window)

    def add_overflows(self, events: float) -> None:
        self._set(costly_events=self.guard.costly_events + events)
        if self.guard.costly_events >= _OVERFLOWS_TO_HOLD:
            self.reason = self.reason or COST_DIVERGED
            self._set(is_on_trial=True, lead=-_WINDOWS_TO_DECIDE)

    def is_clean(self) -> bool:
        """Whether there is not even a first sign of trouble."""
        guard = self.guard
        if self.reason or guard.is_on_trial or guard.run.events or guard.costly_events:
            return False
        if not (guard.usual.weight and guard.tail.weight):
            return True
        if self._has_odd_labels(guard.tail) or self._is_beyond_chance(guard.tail):
            return False
        # A quarter of a window is twice as noisy as a whole one.
        return not self._has_jumped(guard.tail, 2)

    def _set(self, **changes: Any) -> None:
        self.guard = replace(self.guard, **changes)

    def _knows_the_usual(self) -> bool:
        return self.guard.windows >= 2 and not _is_constant(self.guard.usual)

    def _window_events(self) -> float:
        usual = self.guard.usual
        if _is_constant(usual):
            return WINDOW_EVENTS
        return max(WINDOW_EVENTS, _RARER_LABELS / self._loss.rare_share(_mean(usual)))

    def _judge(self, window: Tally) -> None:
        is_odd, run = self._has_odd_labels(window), self.guard.run
        if self.reason in (LABELS_CHANGED, LABELS_COLLAPSED):
            if not is_odd:  # the model has yet to recover
                self.reason = COST_DIVERGED
                self._set(is_on_trial=True, lead=0, had_bad_labels=True)
            return
        if run.events and (not is_odd or self._label_gap(run) * self._label_gap(window) < 0):
            self._note_variances(run)
            run = _NO_EVENTS
        if is_odd:  # the first such window may hold earlier labels too, so it hardly counts
            run = _sum(run, window if run.events else _at_most(window, 1))
        self._set(run=run)
        windows = 1 + run.events / self._window_events()
        if windows >= _WINDOWS_TO_HOLD and self._have_changed(run):
            self.reason = LABELS_COLLAPSED if _is_constant(window) else LABELS_CHANGED
            self._set(run=_NO_EVENTS)
            return
        if self.guard.is_on_trial or self.reason:
            self._try(window)
        elif self._has_jumped(window):
            self._set(is_on_trial=True, lead=0)
        elif not is_odd:
            self._absorb(window)
        if windows >= 2 * _WINDOWS_TO_HOLD:  # a lasting change, but a moderate one
            self._set(run=_NO_EVENTS, usual=run)

    def _try(self, window: Tally) -> None:
        cost, lead = _cost(window), self.guard.lead
        if window.trial_weight > window.weight / 2:
            is_worse = window.rival_cost > _WORSE * window.trusted_cost
            is_as_good = window.rival_cost <= _AS_GOOD * window.trusted_cost
        else:  # no worker has heard of the trial yet, so a constant stands in
            stale = self._loss.constant_cost(
                _mean(self.guard.usual), _mean(window), _variance(window)
            )
            bar = max(stale or 0.0, _cost(self.guard.usual))
            is_worse, is_as_good = cost > 3 * bar, cost <= bar
        has_won = is_as_good or not (is_worse or self.reason)
        lead = max(lead, 0) + 1 if has_won else min(lead, 0) - 1
        if abs(lead) >= _WINDOWS_TO_DECIDE:
            self.reason = None if lead > 0 else COST_DIVERGED
        is_over = lead >= _WINDOWS_TO_DECIDE and not self._has_jumped(window)
        if is_over or lead >= _WINDOWS_TO_ACCEPT:
            usual = self.guard.usual if is_over else window
            self._set(is_on_trial=False, lead=0, usual=usual, had_bad_labels=False)
        else:
            self._set(is_on_trial=True, lead=lead)
        if not self.reason and not self.guard.run.events and is_over:
            self._absorb(window)

    def _absorb(self, window: Tally) -> None:
        if self.guard.usual.weight:
            self._note_variances(window)
        usual = _at_most(self.guard.usual, _USUAL_WINDOWS * self._window_events())
        self._set(usual=_sum(usual, window))

    def _note_variances(self, events: Tally) -> None:
        guard, level = self.guard, min(abs(self._label_gap(events)), self._far_labels())
        windows = min(guard.windows + 1, _VARIANCE_WINDOWS)
        cost = min(abs(self._cost_gap(events)), 1.0)
        self._set(
            windows=float(windows),
            level_variance=guard.level_variance + (level**2 - guard.level_variance) / windows,
            cost_variance=guard.cost_variance + (cost**2 - guard.cost_variance) / windows,
        )

    def _level(self, events: Tally) -> float:
        """The labels' log-odds, or the logarithm of their size."""
        if not self._loss.has_rates:
            return math.log(max(events.label_squared / events.weight, 1e-300)) / 2
        count = max(events.events, self._window_events() / 4)
        positives = _mean(events) * count
        return math.log((positives + 0.5) / (max(count - positives, 0) + 0.5))

    def _label_gap(self, events: Tally) -> float:
        if not self._loss.has_rates and _is_constant(events) and not _is_constant(self.guard.usual):
            return math.inf
        return self._level(events) - self._level(self.guard.usual)

    def _far_labels(self, least: float = _LABEL_JUMP) -> float:
        return max(least, _DEVIATIONS * math.sqrt(self.guard.level_variance))

    def _is_mirrored(self, events: Tally, tolerance: float) -> bool:
        """Whether the classes seem to have changed places."""
        usual, gap = self._level(self.guard.usual), self._label_gap(events)
        is_far = abs(gap) > (1 - tolerance) * self._far_labels(_MIRROR_JUMP)
        return self._loss.is_binary and is_far and abs(gap + 2 * usual) < tolerance * abs(gap)

    def _has_odd_labels(self, events: Tally) -> bool:
        return abs(self._label_gap(events)) > self._far_labels() / 2 or self._is_mirrored(
            events, 0.4
        )

    def _have_changed(self, events: Tally) -> bool:
        is_far = abs(self._label_gap(events)) > self._far_labels()
        if self._loss.has_rates:  # the odds of even classes move further than either's share
            usual, now = _mean(self.guard.usual), _mean(events)
            shares = [sorted(pair) for pair in ((usual, now), (1 - usual, 1 - now))]
            is_far &= any(more > _SHARE_JUMP * less for less, more in shares)
        return is_far or _is_constant(events) or self._is_mirrored(events, 0.1)

    def _is_beyond_chance(self, events: Tally) -> bool:
        usual = self.guard.usual
        error = math.sqrt(_variance(usual) / events.events)
        is_unusual = abs(self._label_gap(events)) > self._far_labels(0.0)
        return is_unusual and abs(_mean(events) - _mean(usual)) > _DEVIATIONS * error

    def _cost_gap(self, events: Tally) -> float:
        return math.log((_cost(events) + 1e-300) / (_cost(self.guard.usual) + 1e-300))

    def _has_jumped(self, events: Tally, noise: float = 1.0) -> bool:
        far = max(_COST_JUMP, _DEVIATIONS * math.sqrt(self.guard.cost_variance))
        return self._cost_gap(events) > noise * far


def _sum(first: Tally, second: Tally) -> Tally:
    return Tally(*map(float.__add__, astuple(first), astuple(second)))


def _at_most(tally: Tally, events: float) -> Tally:
    """The same means, counting for no more than `events`."""
    if tally.events <= events:
        return tally
    return Tally(float(events), *(total * events / tally.events for total in astuple(tally)[1:]))


def _mean(tally: Tally) -> float:
    return tally.label / tally.weight if tally.weight else 0.0


def _cost(tally: Tally) -> float:
    return tally.cost / tally.weight


def _variance(tally: Tally) -> float:
    return max(tally.label_squared / tally.weight - _mean(tally) ** 2, 0.0)


def _is_constant(tally: Tally) -> bool:
    return not tally.weight or _variance(tally) <= 1e-12 * _mean(tally) ** 2
