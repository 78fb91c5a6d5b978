"""Spotting a field that gives the label away."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from streamgrad.autoconfig.survey import Node, as_number

ROWS_EXAMINED = 1200
MIN_ROWS_OF_EVIDENCE = 10
SHARE_OF_MISTAKES = 0.01  # of those made by always guessing the commonest label


class LeakCheck:
    """Tests fields against the labels of some rows: as many of each class as there are."""

    def __init__(self, labels: Mapping[int, float], binary: bool) -> None:
        classes = [[row for row in labels if labels[row] == y] for y in (0, 1)]
        groups = classes if binary else [list(labels)]
        most = ROWS_EXAMINED // len(groups)
        self._rows = [row for rows in groups for row in rows[:: 1 + len(rows) // most]]
        self._labels = [labels[row] for row in self._rows]
        self._binary = binary
        commonest = max(Counter(self._labels).values(), default=0)
        self._mistakes_by_guessing = len(self._labels) - commonest

    def gives_away(self, node: Node, numeric: bool) -> bool:
        if isinstance(node.rows, range):
            values = [node.values[row] for row in self._rows]
        else:
            by_row = dict(zip(node.rows, node.values, strict=True))
            values = [by_row.get(row) for row in self._rows]
        # Whether a value is there at all can be the leak, as with the amount of a purchase.
        present = [value in node.counts for value in values]
        if self._determines(values) or self._determines(present):
            return True
        return numeric and self._orders(np.array(list(map(as_number, values)), float))

    def _determines(self, values: list[object] | list[bool]) -> bool:
        if not 1 < len(set(values)) <= len(values) / 5:  # values seen once predict anything
            return False
        right: dict[object, int] = defaultdict(int)
        for (value, _), count in Counter(zip(values, self._labels, strict=True)).items():
            right[value] = max(right[value], count)
        return _nearly_faultless(len(values) - sum(right.values()), self._mistakes_by_guessing)

    def _orders(self, numbers: np.ndarray) -> bool:
        """Whether one threshold parts the classes, or the numbers rank exactly as the label."""
        known = ~np.isnan(numbers)
        if known.sum() < max(len(numbers) / 2, 2 * MIN_ROWS_OF_EVIDENCE):
            return False
        order = np.argsort(numbers[known])
        numbers, labels = numbers[known][order], np.array(self._labels)[known][order]
        rises = numbers[1:] > numbers[:-1]
        if not self._binary:
            steps = np.sign(np.diff(labels))
            in_step = (steps == rises).all() or (-steps == rises).all()
            return bool(in_step and rises.sum() >= MIN_ROWS_OF_EVIDENCE)
        negatives = len(labels) - int(labels.sum())
        mistakes = (np.cumsum(2 * labels - 1) + negatives)[:-1][rises]
        fewest = np.minimum(mistakes, len(labels) - mistakes).min(initial=len(labels))
        return _nearly_faultless(int(fewest), min(negatives, len(labels) - negatives))


def _nearly_faultless(mistakes: int, by_guessing: int) -> bool:
    return by_guessing >= MIN_ROWS_OF_EVIDENCE and mistakes <= SHARE_OF_MISTAKES * by_guessing
