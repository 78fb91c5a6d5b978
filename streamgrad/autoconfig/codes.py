"""Tells from a column of whole numbers whether they measure something or only name it."""

from collections.abc import Mapping

import numpy as np

from streamgrad.autoconfig.survey import Node, as_number
from streamgrad.jit import Array

_FEWEST_VALUES = 30
_FEWEST_SPIKES, _SPIKE_HEIGHT = 8, 20  # of ids that are far commoner than most


class WholeNumbers:
    def __init__(self, node: Node, labels: Mapping[int, float]) -> None:
        known = {value: number for value in node.counts if (number := as_number(value)) is not None}
        found = [
            (known[v], labels.get(row, np.nan))
            for row, v in zip(node.rows, node.values, strict=True)
            if v in known
        ]
        self._numbers, self._labels = np.array(found, float).reshape(-1, 2).T
        self._values, self._ranks, self._counts = np.unique(
            self._numbers, return_inverse=True, return_counts=True
        )

    @property
    def look_like_codes(self) -> bool:
        """A quantity is about as common as the next one, or is round; a code is neither."""
        values, counts = self._values, self._counts
        if (
            len(values) < _FEWEST_VALUES
            or values[0] < 0
            or self._is_mostly_round
            or self.have_order
        ):
            return False
        counts = np.minimum(counts, np.sort(counts)[-2])  # one value may be a default
        following = np.append(counts[1:] * (np.diff(values) == 1), 0)
        are_repeated = counts.sum() >= 4 * len(values)
        if are_repeated and np.maximum(counts - following, 0).sum() > 0.6 * counts.sum():
            return True
        if counts.max() < _SPIKE_HEIGHT * np.median(counts):
            return False
        around = np.convolve(counts, [1, 1, 0, 1, 1], "same") / 4
        is_spike = counts >= 3 * around + 3
        return bool(
            (is_spike & ~_are_round(values)).sum() >= max(_FEWEST_SPIKES, 0.6 * is_spike.sum())
        )

    @property
    def have_order(self) -> bool:
        """Whether neighbours are alike in how common they are, or numbers thin out as they grow."""
        if len(self._values) < _FEWEST_VALUES:
            return False
        low, high = np.percentile(self._numbers, [10, 90])
        gaps = np.log(np.diff(self._values))
        thins_out = high > 30 * max(low, 1) and _correlation(gaps, np.arange(len(gaps))) > 0.7
        return bool(thins_out or self.is_smooth or self.move_the_label)

    @property
    def is_smooth(self) -> bool:
        return _with_next(np.log(self._counts)) > 0.8

    @property
    def move_the_label(self) -> bool:
        """Whether neighbours have like labels, which numbers given out in turn seldom do."""
        is_known = ~np.isnan(self._labels)
        if len(self._values) < _FEWEST_VALUES or not is_known.any():
            return False
        ranks, labels = self._ranks[is_known], self._labels[is_known]
        counts = np.bincount(ranks)
        effects = np.bincount(ranks, labels - labels.mean())[counts > 0] / np.sqrt(
            counts[counts > 0]
        )
        return _with_next(effects) > max(0.5, 4 / len(effects) ** 0.5)

    @property
    def _is_mostly_round(self) -> bool:
        """So is a floor that most values lie at. Another default says nothing either way."""
        counts, commonest = self._counts.copy(), self._counts.argmax()
        if commonest == 0 and counts[0] > counts.sum() / 2:
            return True
        counts[commonest] *= self._values[commonest] == 0
        return bool(counts[_are_round(self._values)].sum() > counts.sum() / 2)


def _are_round(values: Array) -> Array:
    return (values % 5 == 0) | (values % 100 == 99)  # type: ignore[no-any-return]


def _with_next(series: Array) -> float:
    return _correlation(series[1:], series[:-1])


def _correlation(first: Array, second: Array) -> float:
    if len(first) < 2 or not (first.std() and second.std()):
        return 0.0
    return float(np.corrcoef(first, second)[0, 1])
