"""A worker's own copy of the model, which runs ahead of the published one between syncs."""

from collections.abc import Sequence

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.jit import Array
from streamgrad.learners.family import AGE, Lesson
from streamgrad.learners.losses.link import Link
from streamgrad.learners.scoring import score, settle
from streamgrad.model.records import BlockPart
from streamgrad.model.state import ModelState
from streamgrad.model.working_copy import WorkingCopy

SAMPLE_EVERY = 50  # events, for the published model's own cost


class Replica:
    def __init__(self, learning: Learning, delay: Delay, model: ModelState) -> None:
        self._learning, self._delay = learning, delay
        self.replace(model)

    def replace(self, model: ModelState) -> None:
        self._model, self.tuning = model, model.tuning.copy()
        self._copy = WorkingCopy(model.parameters, model.family.blocks)
        self._learner = model.family.learner(
            self._learning, self._delay, self._copy.blocks, self.tuning
        )
        self._learner.forget_past(self._copy.copy())

    def follow(self, changed: Sequence[BlockPart], clock: float | None) -> None:
        """Take in a commit. With no `clock`, it holds only our own work."""
        indices = self._copy.copy(changed)
        if clock is not None:
            self._learner.take_in(indices, clock)

    def begin(self) -> int:
        """Start from the model's tuning, and give its age in events."""
        self.tuning[:] = self._model.tuning
        return int(self.tuning[AGE])

    def learn(self, lesson: Lesson, link: Link) -> tuple[Array, Array]:
        """The scores from before each step and the served ones; and for a sample, the published
        model's costs.
        """
        unsampled = -int(self.tuning[AGE]) % SAMPLE_EVERY
        for scored in (tables := self._learner.learn(lesson, link)):
            settle(link, lesson.rows, scored)
        return tables, score(self._model.predictor, link, lesson.rows, unsampled, SAMPLE_EVERY)[-1]

    def relearn(self, sample: list[Lesson], link: Link) -> None:
        """Start over, and learn the sample."""
        self._learner.start_for(sample, link, self.discard)
        for lesson in sample:
            self._learner.learn(lesson.copied(), link)

    def discard(self) -> None:
        parts = self.take_changes()
        self.begin()
        if parts:
            self._learner.forget_past({part.name: part.rows["index"].copy() for part in parts})

    def touches_over(self, rows: int) -> bool:
        """Whether so many rows have changed; never within a mini-batch, lest a sync cut it."""
        return self._copy.touches > rows and not self._learner.is_mid_step

    def take_changes(self) -> tuple[BlockPart, ...]:
        """What was learned since the last call. The replica equals the model again."""
        self._learner.finish_step()
        return self._copy.take_changes()
