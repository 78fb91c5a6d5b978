"""A worker's windows. They count just the events that its next partial covers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamgrad.features.computed.counting import Journal
from streamgrad.features.computed.merge import restore
from streamgrad.features.computed.program import NO_TABLE, feature_program
from streamgrad.features.computed.table import CLOCK, ROW, SAVED_ROW
from streamgrad.features.stages.computing import Computing
from streamgrad.model.records import BlockPart
from streamgrad.model.state import ModelState
from streamgrad.model.windows import WINDOW_BLOCK, window_blocks
from streamgrad.model.working_copy import WorkingCopy
from streamgrad.protocol.ports import Batch

_ROWS_A_PARTIAL = 200_000  # about; this bounds the memory of a sync


class Windowing:
    def __init__(self, model: ModelState) -> None:
        self._copy = WorkingCopy(model.parameters, window_blocks(model.spec))
        self._copy.copy()
        self._block = self._copy.blocks[WINDOW_BLOCK]
        self._table = self._block.floats.view(ROW)
        program = feature_program(model.spec, labelled=True)
        self._computing = Computing(model.spec, program, self._table, counts=True)

    @property
    def is_full(self) -> bool:
        return self._copy.touches > _ROWS_A_PARTIAL

    def follow(self, changed: Sequence[BlockPart]) -> None:
        self._copy.copy(changed)

    def take_changes(self) -> tuple[BlockPart, ...]:
        return self._copy.take_changes()

    def begin(self, batch: Batch, start: int, stop: int) -> Batch:
        """The batch with these events' computed fields. Call `settle` next."""
        room = 1 + (stop - start) * len(self._computing.program.windows.lanes)
        self._journal = Journal(np.empty(room, SAVED_ROW), np.ones(1, np.int64))
        self._journal.rows[0] = (CLOCK, *self._table[CLOCK].item())
        self._begun = batch, start, stop
        return replace(
            batch, cells=self._computing.between(batch.cells, start, stop, self._journal)
        )

    def settle(self, stop: int) -> None:
        """Only the events before `stop` were taken."""
        batch, start, planned = self._begun
        if stop < planned:
            restore(self._table, self._saved, NO_TABLE)
            self.begin(batch, start, stop)
        block, new = self._block, self._saved["index"][self._saved["mark"] == 0]
        self._table[CLOCK]["mark"] = 1
        block.touched[block.touches[0] :][: len(new)] = new
        block.touches[0] += len(new)

    @property
    def _saved(self) -> np.ndarray:
        return self._journal.rows[: self._journal.length[0]]
