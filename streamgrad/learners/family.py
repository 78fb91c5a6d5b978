"""What a family of models provides. The rest of streamgrad knows a model only through this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.errors import ConfigError
from streamgrad.features.rows import Rows
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.blocks import Block, WorkingBlock, blend, merge_parts
from streamgrad.learners.losses.link import Link

AGE = 0  # the place in every tuning of the count of events learned

Predictor = Any  # a NamedTuple of arrays, whose class implements `fill_totals`
ByBlock = Mapping[str, Array]


class Lesson(NamedTuple):
    rows: Rows
    clocks: Array  # when each row came, in the unit of the delay
    workers: float = 1.0  # that learn at once

    def copied(self) -> "Lesson":
        """For a trial, which must not reject a row for good."""
        return self._replace(rows=self.rows._replace(status=self.rows.status.copy()))


class Learner(ABC):
    """Learns on a worker's copy of the blocks and of the tuning, in place."""

    @abstractmethod
    def learn(self, lesson: Lesson, link: Link) -> Array:
        """Give two tables, as `fill_totals` does: of the totals from before each row's own step,
        and of those by the model as it was a delay earlier.

        A row that would break a parameter gets the status NOT_FINITE.
        """

    @property
    def is_mid_step(self) -> bool:
        """Whether some learning is held back, as in a mini-batch."""
        return False

    def finish_step(self) -> None:  # noqa: B027
        """Apply what is held back."""

    def take_in(self, changed: ByBlock, clock: float) -> None:  # noqa: B027
        """Other workers' learning has just changed the rows with these indices."""

    def forget_past(self, reset: ByBlock) -> None:  # noqa: B027
        """The rows with these indices, and the tuning, count as if they had always been so."""

    def start_for(
        self, sample: Sequence[Lesson], link: Link, start_over: Callable[[], None]
    ) -> None:
        """Start over, set to learn a new model's first events. It may try them several times."""
        start_over()


class Family(ABC):
    """A model's parameters are its blocks and its *tuning*: a few floats that each commit has."""

    blocks: tuple[Block, ...]
    is_additive = True  # whether `feature_weights` tells all
    grows_from: tuple[str, ...] = ()  # other families that it can carry over from

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @abstractmethod
    def learner(
        self, learning: Learning, delay: Delay, blocks: Mapping[str, WorkingBlock], tuning: Array
    ) -> Learner: ...

    @abstractmethod
    def predictor(self, values: ByBlock, tuning: Array, precise: Array | None) -> Predictor:
        """Of these rows by columns. A batch fit has the first of all columns in float64 too."""

    @abstractmethod
    def feature_weights(self, predictor: Predictor) -> Array:
        """By a feature's index: what it adds to a row's total for each unit of its value."""

    def evidence(self, values: ByBlock) -> Array:
        """By a feature's index: how much has been seen of it. With none, all are alike."""
        return np.zeros((0, 2), np.float32)[:, 0]

    def first_tuning(self) -> Array:
        return np.zeros(1)

    def merge_tuning(self, current: Array, before: Array, after: Array) -> Array:
        """The model's tuning once it takes in a worker's move from `before` to `after`."""
        return current + (after - before)  # type: ignore[no-any-return]

    def carry_over(self, old: "Family", entries: ByBlock, tuning: Array) -> tuple[ByBlock, Array]:
        """What a new model takes from an old one's entries and tuning."""
        if old.spec != self.spec:
            raise ConfigError(
                f'a model of the family "{self.spec.family}" cannot change its config'
            )
        return entries, tuning

    def pairs(self, tuning: Array) -> list[tuple[str, str, float]]:
        """Fields that it has found to act together, each pair with its strength."""
        return []

    def network_share(self, tuning: Array) -> float | None:
        """Of each total, if it mixes a network with a linear model."""
        return None

    def rates(self, learning: Learning, tuning: Array) -> dict[str, float]:
        """Its present learning rates, for operators."""
        return {}


def blend_tunings(now: Array, start: Array, end: Array, memory_events: float) -> Array:
    """For values that forget in so many events: as if a worker's had followed the others'."""
    gains = [max(tuning[AGE] - start[AGE], 0) / memory_events for tuning in (end, now)]
    # Uncompiled, since one call does not repay loading a kernel.
    return blend.py_func(start, end, now, merge_parts.py_func(*gains))  # type: ignore[attr-defined,no-any-return]
