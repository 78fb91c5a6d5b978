"""Which fields changed between earlier and recent events, and where the cost rose."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streamgrad.jit import Array
from streamgrad.reports.columns import ABSENT, OTHERS, Column, Segments

MAX_CAUSES = 8
_FEWEST_EVENTS = 300  # on either side of a step
_FEWEST_IN_SEGMENT = 20
_CLEAR = 5.0  # standard errors; many segments are searched
_LEAST_NEW, _LEAST_MOVED = 0.02, 0.08  # of the events, that go to new segments or to any; and
_TIMES_THE_USUAL = 2.5  # what moves between any two stretches of the earlier events
_STRETCHES, _TURNS_TRIED = 4, 8
# A changed field comes before a segment that is not far clearer.
_WORTH_OF_CHANGE, _WORTH_OF_ALL_MOVING = 2.0, 50.0


class Cause(NamedTuple):
    clarity: float
    field: str
    kind: str  # "absence", "values", "scale" or "segment"
    value: str | None
    finding: str
    share_of_rise: float | None


def step_up(costs: Array) -> int | None:
    """Where the costs' mean most clearly rises, if it does."""
    count = len(costs)
    if count < 2 * _FEWEST_EVENTS or not (spread := float(costs.std())):
        return None
    before = np.arange(_FEWEST_EVENTS, count - _FEWEST_EVENTS + 1)
    lacking = np.cumsum(costs.mean() - costs)[before - 1]
    clarity = lacking / (spread * np.sqrt(before * (count - before) / count))
    return int(before[clarity.argmax()]) if clarity.max() > _CLEAR else None


def find_causes(
    columns: Mapping[str, Column], costs: Array, weights: Array, split: int
) -> list[dict[str, Any]]:
    """The recent events start at `split`. Earlier ones with no cost only tell of the values."""
    rise, found = _Rise(costs, weights, split), []
    # A field or a segment may have changed before the whole cost did, or after.
    first = int(np.isfinite(costs).argmax())
    turns = [
        split,
        *np.linspace(first, len(costs), _TURNS_TRIED, endpoint=False, dtype=int)[1:].tolist(),
    ]
    rises = [rise, *(_Rise(costs, weights, turn) for turn in turns[1:])]
    for name, column in columns.items():
        segments = column.segments(slice(first))
        gains = [(turn, grown) for turn in turns if (grown := _grown(segments, turn))]
        if changes := [_change(name, column, segments, *gain, rise) for gain in gains]:
            found.append(max(changes, key=lambda cause: cause.clarity))
        else:
            dearer = (cause for each in rises for cause in _dearer(name, segments, each))
            by_value = {c.value: c for c in sorted(dearer, key=lambda cause: cause.clarity)}
            found += sorted(by_value.values(), key=lambda cause: -cause.clarity)[:2]
    causes = [cause._asdict() for cause in sorted(found, key=lambda c: -c.clarity)[:MAX_CAUSES]]
    return [{key: value for key, value in c.items() if key != "clarity"} for c in causes]


class _Rise:
    def __init__(self, costs: Array, weights: Array, split: int) -> None:
        self.split, self._weights = split, np.where(np.isnan(costs), 0.0, weights)
        self._costs = np.nan_to_num(costs)
        whole = np.zeros(len(costs), np.intp)
        (self.usual,), (self.recent,) = (self.means(whole, 1, side)[1] for side in (False, True))
        self.total = float(self._weights[split:].sum() * (self.recent - self.usual))
        self._spread = float(costs[~np.isnan(costs)].std()) or 1.0

    def means(self, numbers: Array, size: int, is_recent: bool) -> tuple[Array, Array, Array]:
        """Each segment's count of events, mean cost and weight."""
        side = slice(self.split, None) if is_recent else slice(self.split)
        own, weights = numbers[side], self._weights[side]
        weight, cost = (np.bincount(own, w, size) for w in (weights, weights * self._costs[side]))
        return np.bincount(own, weights > 0, size), cost / np.fmax(weight, 1e-300), weight

    def clarity(self, gap: Array, recent: Array, earlier: Array) -> Array:
        return gap / self._spread * np.sqrt(recent * earlier / np.fmax(recent + earlier, 1))  # type: ignore[no-any-return]

    def share(self, excess: float) -> float | None:
        return min(max(excess / self.total, 0.0), 1.0) if self.total > 0 else None


def _shares(numbers: Array, size: int) -> Array:
    return np.bincount(numbers, minlength=size) / max(len(numbers), 1)


def _gains(numbers: Array, size: int, split: int) -> tuple[Array, float]:
    """The share that each segment has clearly gained, and that of the all but new ones."""
    old, new = _shares(numbers[:split], size), _shares(numbers[split:], size)
    error = np.sqrt((old + new) / 2 * (1 / split + 1 / (len(numbers) - split)))
    gains = np.where(new - old > _CLEAR * error, new - old, 0.0)
    return gains, float(gains[old < new / 5].sum())


def _grown(segments: Segments, split: int) -> list[int]:
    """If the field's values have changed, the segments that have gained; the most first.

    A date or a counter always moves on, so a change must be well over those among earlier events.
    """
    numbers, size, step = segments.numbers, len(segments.names), split // _STRETCHES
    gains, novelty = _gains(numbers, size, split)
    usual = [_gains(numbers[: (at + 1) * step], size, at * step) for at in range(1, _STRETCHES)]
    has_new = novelty > max(_TIMES_THE_USUAL * max(its for _, its in usual), _LEAST_NEW)
    has_moved = gains.sum() > max(
        _TIMES_THE_USUAL * max(its.sum() for its, _ in usual), _LEAST_MOVED
    )
    order = np.argsort(-gains).tolist() if has_new or has_moved else []
    return [at for at in order if gains[at] > gains.max() / 4]


def _change(
    name: str, column: Column, segments: Segments, split: int, grown: list[int], rise: _Rise
) -> Cause:
    value = segments.names[grown[0]]
    is_first, is_grown = segments.numbers == grown[0], np.isin(segments.numbers, grown) * 1
    split = step_up(is_grown) or split
    before, now = is_first[:split].mean(), is_first[split:].mean()
    kind, finding = "values", f'is "{value}" in {now:.1%} of the events; it was in {before:.1%}'
    if value == ABSENT:
        kind, finding = (
            "absence",
            f"is absent from {now:.1%} of the events; it was from {before:.1%}",
        )
    elif value == OTHERS:
        finding = f"has a rare value in {now:.1%} of the events; it had in {before:.1%}"
    elif column.is_quantity and not np.isnan(column.values[:split]).all():
        old, new = (np.nanmedian(v).item() for v in (column.values[:split], column.values[split:]))
        if old != new and not math.isnan(new):
            kind, finding = (
                "scale",
                f"has the median {column.shown(new)}; it had {column.shown(old)}",
            )
    count, cost, weight = (figures[1] for figures in rise.means(is_grown, 2, is_recent=True))
    earlier = rise.means(is_grown, 2, is_recent=False)[0].sum()
    clarity = _WORTH_OF_CHANGE * max(float(rise.clarity(cost - rise.usual, count, earlier)), 0.0)
    share = rise.share(weight * (cost - rise.usual))
    clarity += _WORTH_OF_ALL_MOVING * float(is_grown[split:].mean() - is_grown[:split].mean())
    return Cause(clarity, name, kind, value, finding, share)


def _dearer(name: str, segments: Segments, rise: _Rise) -> Iterator[Cause]:
    """Segments whose cost rose by more than the other events' did."""
    size = len(segments.names)
    earlier, old, _ = rise.means(segments.numbers, size, is_recent=False)
    recent, new, weight = rise.means(segments.numbers, size, is_recent=True)
    gaps = np.where(earlier >= _FEWEST_IN_SEGMENT, new - old, 0.0)
    rest = ((weight * gaps).sum() - weight * gaps) / np.fmax(weight.sum() - weight, 1e-300)
    clarity = rise.clarity(gaps, recent, earlier)
    is_apart = rise.clarity(gaps - rest, recent, earlier) > _CLEAR
    for at in np.flatnonzero(
        (clarity > _CLEAR) & is_apart & (recent < 0.9 * recent.sum())
    ).tolist():
        value, part = segments.names[at], recent[at] / recent.sum()
        finding = f'is "{value}" in {part:.1%} of the events, whose cost went from '
        finding += f"{old[at]:.4g} to {new[at]:.4g}"
        yield Cause(
            float(clarity[at]), name, "segment", value, finding, rise.share(weight[at] * gaps[at])
        )
