"""Learning from a long window's early outcomes.

A decision is looked at in *stages*, at ages that double up to the window. The first stage writes
its examples, and each later one a further positive for an outcome that has come since. So every
outcome counts once, however its delay depends on the event. Two things are then put right:

- An event that is still to have an outcome should not be a negative as well. So negatives are
  dropped, each with the chance of that.
- Late positives are of older decisions. They are scaled to the present traffic, and to the present
  rate of early outcomes once that has surely changed.
"""

import math
from collections.abc import Collection, Sequence

from msgspec import Struct

_MEMORY = 1 / 3  # of the first wait
_TRAFFIC_MEMORY = 1 / 6  # of that, since decisions are many
_SURE = 3.0  # standard errors
_MOST_SCALING = 10.0
_MOST_LIKELY = 0.95


class Rates(Struct, array_like=True):
    """A stage's latest decisions in one partition, as counts that decay."""

    time_ms: float = 0.0
    decisions: float = 0.0
    early: float = 0.0  # of their events, those that had an outcome by the first wait
    told: float = 0.0  # and those that this stage wrote a positive for
    worth: float = 0.0  # of the early outcomes, where the label is their value
    traffic: float = 0.0  # the decisions again, with a shorter memory

    def move_to(self, time_ms: float, memory_ms: float) -> None:
        if time_ms > self.time_ms:
            kept, self.time_ms = math.exp((self.time_ms - time_ms) / memory_ms), time_ms
            self.worth *= kept
            self.traffic *= kept ** (1 / _TRAFFIC_MEMORY)
            self.decisions, self.early, self.told = (
                kept * self.decisions,
                kept * self.early,
                kept * self.told,
            )


class Stage:
    def __init__(self, number: int, waits_ms: Sequence[int], rates: Rates) -> None:
        self.number, self.rates = number, rates
        self.first_wait_ms, self.last_wait_ms = waits_ms[0], waits_ms[max(number - 1, 0)]
        self.memory_ms = _MEMORY * waits_ms[0]
        self.positive_share = 1.0
        self.early_share = 1.0  # of all outcomes
        self.outcomes_a_decision, self.worth_an_outcome = 0.0, 1.0

    def note(self, time_ms: int, early: Collection[float], told: int) -> None:
        rates = self.rates
        rates.move_to(time_ms, self.memory_ms)
        rates.traffic, rates.worth = rates.traffic + 1, rates.worth + sum(early)
        rates.decisions, rates.early, rates.told = (
            rates.decisions + 1,
            rates.early + len(early),
            rates.told + told,
        )

    def negative_share(self, prediction: float | None, events: int) -> float:
        """The chance that an event with no outcome so far will have none."""
        if self.number:
            return 0.0
        chance = self.outcomes_a_decision / events
        if prediction is not None and self.worth_an_outcome > 0:
            chance = prediction / self.worth_an_outcome
        chance = min(max(chance, 0.0), _MOST_LIKELY)
        return (1 - chance) / (1 - chance * self.early_share)


def correct(partitions: Sequence[Sequence[Stage]]) -> None:
    """Set each stage's shares from the rates of all these partitions."""
    first, *later = totals = [_summed(stages) for stages in zip(*partitions, strict=True)]
    late_an_early = sum(rates.told / (rates.early + 1) for rates in later)
    for stages in partitions:
        stages[0].early_share = 1 / (1 + late_an_early)
        stages[0].outcomes_a_decision = first.early * (1 + late_an_early) / (first.decisions + 1)
        stages[0].worth_an_outcome = first.worth / first.early if first.early else 0.0
        for stage, rates in zip(stages[1:], totals[1:], strict=True):
            stage.positive_share = _scaling(first, rates)


def _summed(stages: Sequence[Stage]) -> Rates:
    total = Rates(max(stage.rates.time_ms for stage in stages))
    for stage in stages:
        stage.rates.move_to(total.time_ms, stage.memory_ms)
        total.decisions += stage.rates.decisions
        total.early += stage.rates.early
        total.traffic += stage.rates.traffic
        total.worth += stage.rates.worth
        total.told += stage.rates.told
    return total


def _scaling(now: Rates, then: Rates) -> float:
    traffic = (now.traffic + 1) / (then.traffic + 1)
    change = math.log(
        (now.early + 1) / (then.early + 1) * (then.decisions + 1) / (now.decisions + 1)
    )
    # A count that decays varies half as much as a plain one.
    variance = (1 / (now.early + 1) + 1 / (then.early + 1)) / 2
    sure = max(1 - _SURE**2 * variance / change**2, 0.0) ** 0.5 if change else 0.0
    return min(max(traffic * math.exp(sure * change), 1 / _MOST_SCALING), _MOST_SCALING)
