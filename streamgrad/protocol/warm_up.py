"""The first events of a new model, which fix its scaling and are learned without look-ahead."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamgrad.events.reasons import OK
from streamgrad.features.classes import names_in, with_classes
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import fit_scaling, read_scaling
from streamgrad.jit import Array
from streamgrad.protocol.ports import Batch

WARM_UP_EVENTS = 2000  # that are usable
_MAX_EVENTS_HELD = 50_000


class BatchRange(NamedTuple):
    batch: Batch
    start: int
    stop: int


class WarmUp:
    """Holds events until there are enough to fit a scaling."""

    def __init__(self, featurizer: Featurizer) -> None:
        self._featurizer = featurizer
        self._unscaled = read_scaling(None, featurizer.spec)
        self._ranges: list[BatchRange] = []
        self._numbers: list[Array] = []
        self._status: list[Array] = []
        self.class_names: dict[str, str] = {}
        self.events = 0
        self.usable = 0

    @property
    def room(self) -> int:
        """How many more events it surely takes. With none usable, it lets them go early."""
        return min(WARM_UP_EVENTS - (self.usable or self.events), _MAX_EVENTS_HELD - self.events)

    def add(self, batch: Batch, start: int) -> int:
        """Take events from `start`, and give the position after the last one taken."""
        stop = min(len(batch), start + self.room)
        rows = self._featurizer.rows(batch.cells, self._unscaled, start, stop, labelled=True)
        stop = start + len(rows.status)
        self._ranges.append(BatchRange(batch, start, stop))
        self._numbers.append(rows.numbers)
        self._status.append(rows.status)
        if self._featurizer.spec.has_classes:
            self.class_names = (
                names_in(self._featurizer.spec, batch.cells, start, rows) | self.class_names
            )
        self.events += stop - start
        self.usable += int((rows.status == OK).sum())
        return stop

    def scaling_before(self, event: int) -> Array:
        """The scaling that only earlier events inform.

        A regression has nothing to predict its very first label from, and 0 could be so far off
        as to swamp the mean cost. It gets the second label, just as the second gets the first.
        And which classes there are is known from the start.
        """
        is_usable, spec = np.concatenate(self._status) == OK, self._featurizer.spec
        numbers, earlier = np.concatenate(self._numbers)[is_usable], is_usable[:event].sum()
        borrows = earlier == 0 and spec.label_kind in ("count", "quantity")
        scaling = fit_scaling(numbers[1:2] if borrows else numbers[:earlier], spec)
        if spec.has_classes:
            return with_classes(scaling, spec, numbers[:, -1], numbers[:earlier, -1])
        return scaling

    def stage_end(self, first: int) -> int:
        """Stages double the usable events seen, so that the scaling keeps up with them."""
        seen = np.cumsum(np.concatenate(self._status) == OK)
        wanted = max(2 * int(seen[first - 1]), 1) if first else 1
        return int(np.searchsorted(seen, wanted, side="right"))

    def ranges(self, first: int, stop: int) -> Iterator[BatchRange]:
        """The held events from the `first` up to `stop`."""
        passed = 0
        for batch, held_start, held_stop in self._ranges:
            start = held_start + max(first - passed, 0)
            end = min(held_stop, held_start + stop - passed)
            if start < end:
                yield BatchRange(batch, start, end)
            passed += held_stop - held_start
