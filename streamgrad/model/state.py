"""One version of the model, whole."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from streamgrad.features.classes import class_names
from streamgrad.features.computed.program import NO_TABLE
from streamgrad.features.computed.table import CLOCK, CROWDED_OUT, ROW
from streamgrad.features.presence import read_presence, vanished
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.families import family_of
from streamgrad.learners.family import Predictor
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.link import Link
from streamgrad.model.costs import CostHistory
from streamgrad.model.parameters import Parameters, pack
from streamgrad.model.records import BlockPart, Commit, Head, Snapshot
from streamgrad.model.windows import WINDOW_BLOCK, window_blocks


class ModelState:
    """Changes only by `apply`, so all who apply the same commits hold the same model."""

    def __init__(self, spec_json: str, head: Head, blocks: Sequence[BlockPart]) -> None:
        self.spec = msgspec.json.decode(spec_json, type=Spec)
        self.family, self.loss = family_of(self.spec), LOSSES[self.spec.loss]
        self.head = head
        self.blocks = (*self.family.blocks, *window_blocks(self.spec))
        self._start_empty()
        self.parameters.write(blocks)
        self.costs = CostHistory()
        self.names: dict[int, str] = {}  # of hashed weights, as far as they are known
        self._precise: Array | None = None

    @classmethod
    def founded_by(cls, commit: Commit) -> Self:
        return cls(commit.spec or "", commit.head, commit.blocks)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot) -> Self:
        state = cls(snapshot.spec, snapshot.head, snapshot.blocks)
        state.costs.add(snapshot.costs)
        state.costs.totals = np.frombuffer(snapshot.cost_totals)
        state.names = {int(index): name for index, name in snapshot.names.items()}
        if snapshot.precise_weights:
            indices = snapshot.blocks[0].rows["index"]
            state.set_precise(indices, np.frombuffer(snapshot.precise_weights))
        return state

    @property
    def scaling(self) -> Array:
        return read_scaling(self.head.scaling, self.spec)

    @property
    def tuning(self) -> Array:
        return np.frombuffer(self.head.tuning)

    @property
    def link(self) -> Link:
        return self.loss.link(self.scaling, self.spec)

    @property
    def classes(self) -> tuple[str, ...] | None:
        """In the order of the predictions, if the label has many."""
        return (
            class_names(self.scaling, self.spec, self.head.class_names)
            if self.spec.has_classes
            else None
        )

    @property
    def predictor(self) -> Predictor:
        """It holds until the next `apply`."""
        return self.family.predictor(self.parameters.values, self.tuning, self._precise)

    @property
    def feature_weights(self) -> Array:
        return self.family.feature_weights(self.predictor)

    @property
    def vanished_fields(self) -> list[str]:
        return vanished(self.spec.inputs, read_presence(self.head.presence))

    @property
    def keys_crowded_out(self) -> int:
        return int(self.windows[CLOCK]["sums"][CROWDED_OUT]) if self.spec.windows else 0

    def take_windows(self, table: Array) -> None:
        """Share a table that was filled elsewhere."""
        if self.spec.windows:
            self.windows = table
            self.parameters.slots[WINDOW_BLOCK] = table.view(self.blocks[-1].types.slot)

    def set_precise(self, indices: Array, values: Array) -> None:
        """Predict by a batch solver's weights. Online learning goes on from them as float32."""
        self._precise = np.zeros(self.family.blocks[0].rows)
        self._precise[indices] = values

    def apply(self, commit: Commit) -> None:
        if commit.replaces:
            self._start_empty()
        self.parameters.write(commit.blocks)
        for costs in commit.costs:
            self.costs.add(costs)
        self.head = commit.head

    def all_blocks(self) -> tuple[BlockPart, ...]:
        return pack(self.blocks, self.parameters.entries())

    def snapshot(self, head_offset: int = 0) -> Snapshot:
        blocks, precise = self.all_blocks(), self._precise
        return Snapshot(
            head=self.head,
            head_offset=head_offset,
            spec=self.spec.to_json(),
            costs=self.costs.as_record(),
            cost_totals=self.costs.totals.tobytes(),
            names={str(index): name for index, name in self.names.items()},
            precise_weights=b"" if precise is None else precise[blocks[0].rows["index"]].tobytes(),
            blocks=blocks,
        )

    def _start_empty(self) -> None:
        self.parameters = Parameters(self.blocks)
        self.windows = self.parameters.slots.get(WINDOW_BLOCK, NO_TABLE).view(ROW)
