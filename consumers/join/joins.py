"""The joins of some partitions, each in all its stages. It reads no clock, and no Kafka."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.consumers.join.early import Rates, Stage, correct
from streamgrad.consumers.join.examples import Labeller, require_join
from streamgrad.consumers.join.window import Checkpoint, Labelled, WindowJoin

_STEPS_A_FIRST_WAIT = 16  # in which the stages go forward side by side
_OF_THE_LAST_STAGE = ("matched", "repeated", "unmatched", "unclear outcomes", "misdated outcomes")


class StageState(NamedTuple):
    checkpoint: Checkpoint
    rates: Rates


class Place(NamedTuple):
    stage: int
    partition: int


class Joins:
    def __init__(self, config: Config, starts: Mapping[int, Sequence[StageState]]) -> None:
        """If the number of stages has changed, all go on from where the first had got to."""
        self._join = join = require_join(config)
        self.waits_ms = join.waits_ms
        self._counts = [Counter[str]() for _ in self.waits_ms]
        self._stages: dict[int, list[Stage]] = {number: [] for number in starts}
        self.joins: dict[Place, WindowJoin] = {}
        for number, states in starts.items():
            for at, (wait_ms, counts) in enumerate(zip(self.waits_ms, self._counts, strict=True)):
                start, rates = states[at if len(states) == len(self.waits_ms) else 0]
                self._stages[number].append(stage := Stage(at, self.waits_ms, replace(rates)))
                labeller = Labeller(config, counts, stage if self.waits_ms[1:] else None)
                self.joins[Place(at, number)] = WindowJoin(join, labeller, start, counts, wait_ms)

    @property
    def held(self) -> int:
        return sum(len(join.held) for join in self.joins.values())

    @property
    def is_out_of_room(self) -> bool:
        return any(join.is_full and join.outcomes.queue for join in self.joins.values())

    @property
    def due_ms(self) -> int | None:
        return min((due for join in self.joins.values() if (due := join.due_ms)), default=None)

    def states(self) -> dict[int, list[StageState]]:
        return {
            number: [
                StageState(
                    self.joins[Place(stage.number, number)].checkpoint(), replace(stage.rates)
                )
                for stage in stages
            ]
            for number, stages in self._stages.items()
        }

    def take_counts(self) -> Counter[str]:
        """Since the last call. Decisions count at their first stage, and outcomes at their last."""
        first, last = self._counts[0], self._counts[-1]
        taken = Counter({name: n for name, n in first.items() if name not in _OF_THE_LAST_STAGE})
        taken.update({name: last[name] for name in _OF_THE_LAST_STAGE})
        for later in self._counts[1:]:
            taken.update(examples=later["examples"], positive=later["positive"])
        for counts in self._counts:
            counts.clear()
        return taken

    def release(
        self, now_ms: int, quiet_ms: Mapping[Place, int], has_all_decisions: Callable[[Place], bool]
    ) -> dict[int, Labelled]:
        """By partition, in the order in which they were due."""
        released: dict[int, Labelled] = {number: [] for number in self._stages}
        while True:
            until_ms, before = self._step_end(now_ms, has_all_decisions), self._offsets()
            # A join may use what the others leave of the room, and half of its own share for sure.
            spare = self._join.max_outcomes - self.held
            for place, join in self.joins.items():
                join.room = max(
                    len(join.held) + spare // len(self.joins),
                    self._join.max_outcomes // len(self.joins) // 2,
                )
                released[place.partition] += join.release(
                    now_ms, quiet_ms.get(place), has_all_decisions(place), until_ms
                )
            if until_ms == math.inf or self._offsets() == before:
                break
        for labelled in released.values() if self.waits_ms[1:] else ():
            labelled.sort(key=itemgetter(0))
        return {number: labelled for number, labelled in released.items() if labelled}

    def _offsets(self) -> list[int]:
        return [join.decisions.first_offset for join in self.joins.values()]

    def _step_end(self, now_ms: int, has_all_decisions: Callable[[Place], bool]) -> float:
        """Stages must keep abreast in a backlog, or all negatives would come first."""
        if not self.waits_ms[1:]:
            return math.inf
        correct(list(self._stages.values()))
        dues = (
            join.due_ms or (now_ms if has_all_decisions(place) else -math.inf)
            for place, join in self.joins.items()
        )
        return min(dues) + self.waits_ms[0] / _STEPS_A_FIRST_WAIT
