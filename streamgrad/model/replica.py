"""A worker's own copy of the model, which runs ahead of the published one between syncs."""

from collections.abc import Sequence

import numpy as np

from streamgrad.config import Learning
from streamgrad.features.rows import Rows
from streamgrad.jit import Array, inlined, kernel, prefetch, unsigned
from streamgrad.learners.blocks import WorkingBlock
from streamgrad.learners.family import AGE
from streamgrad.learners.scoring import score
from streamgrad.model.parameters import LOOK_AHEAD, copy_values, pack
from streamgrad.model.records import BlockPart
from streamgrad.model.state import ModelState

SAMPLE_EVERY = 50  # events, for the published model's own cost


class Replica:
    def __init__(self, learning: Learning, model: ModelState) -> None:
        self._learning = learning
        self.follow(model, None)

    def follow(self, model: ModelState, changed: Sequence[BlockPart] | None) -> None:
        self._model = model
        if changed is None:
            self.tuning = model.tuning.copy()
            self._blocks = {block.name: WorkingBlock.of(block) for block in model.family.blocks}
            self._learner = model.family.learner(self._learning, self._blocks, self.tuning)
        parameters = model.parameters
        entries = parameters.entries() if changed is None else parameters.unpack(changed)
        for name, rows in entries.items():
            _copy_entries(rows, self._blocks[name].floats)

    def begin(self) -> int:
        """Start from the model's tuning, and give its age in events."""
        self.tuning[:] = self._model.tuning
        return int(self.tuning[AGE])

    def learn(self, rows: Rows, scaling: Array) -> tuple[Array, Array, Array]:
        """Each row's prediction and cost, and for a sample the published model's cost."""
        link, unsampled = self._model.loss.link(scaling), -int(self.tuning[AGE]) % SAMPLE_EVERY
        scored = self._learner.learn(rows, link)
        published = score(self._model.predictor, link, rows, unsampled, SAMPLE_EVERY)
        return scored[0], scored[1], published[1]

    def relearn(self, sample: list[Rows], scaling: Array) -> None:
        """Start over, and learn the sample."""
        link = self._model.loss.link(scaling)
        self._learner.warm_up(sample, link, lambda: (self.take_changes(), self.begin()))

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


@inlined
def _start_of(row: int, values: Array) -> int:
    return unsigned(row) * unsigned(1 + len(values))


@inlined
def _reset_row(floats: Array, row: int, values: Array) -> None:
    start = _start_of(row, values)
    floats[start] = 0
    for column in range(len(values)):
        floats[start + unsigned(1 + column)] = values[column]


@kernel
def _copy_entries(entries: Array, floats: Array) -> None:
    for at in range(len(entries)):
        entry, ahead = entries[at], entries[min(at + LOOK_AHEAD, len(entries) - 1)]["index"]
        prefetch(floats, _start_of(ahead, entry["values"]))
        _reset_row(floats, entry["index"], entry["values"])


@kernel
def _take_changes(block: WorkingBlock, published: Array, changes: Array) -> None:
    floats, touched = block.floats, block.touched
    for at in range(len(changes)):
        index, change = touched[at], changes[at]
        after, ahead = change["values"], touched[min(at + LOOK_AHEAD, len(changes) - 1)]
        prefetch(floats, _start_of(ahead, after))
        prefetch(published, ahead)
        before, start = published[index], _start_of(index, after)
        change["index"], change["gain_before"], change["gain"] = (
            index,
            before["gain"],
            floats[start],
        )
        copy_values(before["values"], change["before"])
        for column in range(len(after)):
            after[column] = floats[start + unsigned(1 + column)]
        _reset_row(floats, index, before["values"])
