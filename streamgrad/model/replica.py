"""A worker's own copy of the model, which runs ahead of the published one between syncs."""

from collections.abc import Sequence

import numpy as np

from streamgrad.config import Learning
from streamgrad.config.delay import Delay
from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import AGE, ByBlock, Lesson
from streamgrad.learners.losses.link import Link
from streamgrad.learners.scoring import score, settle
from streamgrad.model.parameters import LOOK_AHEAD, copy_values, pack
from streamgrad.model.records import BlockPart
from streamgrad.model.state import ModelState

SAMPLE_EVERY = 50  # events, for the published model's own cost


class Replica:
    def __init__(self, learning: Learning, delay: Delay, model: ModelState) -> None:
        self._learning, self._delay = learning, delay
        self.replace(model)

    def replace(self, model: ModelState) -> None:
        self._model, self.tuning = model, model.tuning.copy()
        self._blocks = {block.name: WorkingBlock.of(block) for block in model.family.blocks}
        self._learner = model.family.learner(self._learning, self._delay, self._blocks, self.tuning)
        self._learner.forget_past(self._copy(model.parameters.entries()))

    def follow(self, changed: Sequence[BlockPart], clock: float | None) -> None:
        """Take in a commit. With no `clock`, it holds only our own work."""
        indices = self._copy(self._model.parameters.unpack(changed))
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
        touched = sum(int(block.touches[0]) for block in self._blocks.values())
        return touched > rows and not self._learner.is_mid_step

    def take_changes(self) -> tuple[BlockPart, ...]:
        """What was learned since the last call. The replica equals the model again."""
        self._learner.finish_step()
        parameters, changes = self._model.parameters, {}
        for name, block in self._blocks.items():
            changes[name] = np.empty(block.touches[0], parameters.blocks[name].types.change)
            _take_changes(block, parameters.slots[name], changes[name])
            block.touches[0] = 0
        return pack(self._model.family.blocks, changes)

    def _copy(self, entries: ByBlock) -> ByBlock:
        for name, rows in entries.items():
            _copy_entries(rows, self._blocks[name])
        return {name: rows["index"].copy() for name, rows in entries.items()}


@inlined
def _start_of(row: int, block: WorkingBlock) -> int:
    return unsigned(row) * unsigned(block.stride)


@inlined
def _reset_row(block: WorkingBlock, row: int, values: Array) -> None:
    floats, start = block.floats, _start_of(row, block)
    floats[start] = 0
    for column in range(len(values)):
        floats[start + unsigned(1 + column)] = values[column]


@kernel
def _copy_entries(entries: Array, block: WorkingBlock) -> None:
    for at in range(len(entries)):
        entry, ahead = entries[at], entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"]
        prefetch(block.floats, _start_of(ahead, block))
        _reset_row(block, entry["index"], entry["values"])


@kernel
def _take_changes(block: WorkingBlock, published: Array, changes: Array) -> None:
    floats, touched = block.floats, block.touched
    for at in range(len(changes)):
        index, change = touched[at], changes[at]
        after, ahead = change["values"], touched[min(at + LOOK_AHEAD, len(changes) - 1)]
        prefetch(floats, _start_of(ahead, block))
        prefetch(published, ahead)
        before, start = published[index], _start_of(index, block)
        change["index"], change["gain_before"], change["gain"] = (
            index,
            before["gain"],
            floats[start],
        )
        copy_values(before["values"], change["before"])
        for column in range(len(after)):
            after[column] = floats[start + unsigned(1 + column)]
        _reset_row(block, index, before["values"])
