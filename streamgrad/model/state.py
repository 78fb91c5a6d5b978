"""One version of the model, whole."""

from typing import Self

import msgspec
import numpy as np

from streamgrad.errors import ConfigError
from streamgrad.features.layout import table_size
from streamgrad.features.presence import read_presence, vanished
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.model.costs import CostHistory
from streamgrad.model.parameters import WeightTable
from streamgrad.model.records import Commit, Head, Snapshot


class ModelState:
    """Changes only by `apply`, so all who apply the same commits hold the same model."""

    def __init__(self, spec: Spec, head: Head) -> None:
        self.spec = spec
        self.head = head
        self.weights = WeightTable(table_size(spec))
        self.costs = CostHistory()
        self._precise: Array | None = None
        self.names: dict[int, str] = {}  # of hashed weights, as far as they are known

    @classmethod
    def founded_by(cls, commit: Commit, entries: Array) -> Self:
        state = cls(msgspec.json.decode(commit.spec or "", type=Spec), commit.head)
        state.weights.write(entries)
        return state

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, entries: Array) -> Self:
        state = cls(msgspec.json.decode(snapshot.spec, type=Spec), snapshot.head)
        state.weights.write(entries)
        state.costs.add(snapshot.costs)
        state.costs.totals = np.frombuffer(snapshot.cost_totals)
        state.names = {int(index): name for index, name in snapshot.names.items()}
        if snapshot.precise_weights:
            state.set_precise(entries["index"], np.frombuffer(snapshot.precise_weights))
        return state

    @property
    def scaling(self) -> Array:
        return read_scaling(self.head.scaling, self.spec)

    @property
    def values(self) -> Array:
        """The weights to predict with."""
        return self.weights.values if self._precise is None else self._precise

    @property
    def vanished_fields(self) -> list[str]:
        return vanished(self.spec.features.fields, read_presence(self.head.presence))

    def set_precise(self, indices: Array, values: Array) -> None:
        """Take a batch solver's weights. Online learning goes on from them rounded to float32."""
        self._precise = np.zeros(len(self.weights))
        self._precise[indices] = self.weights.values[indices] = values

    def apply(self, commit: Commit, entries: Array) -> None:
        if commit.replaces:
            self.weights = WeightTable(len(self.weights))
        self.weights.write(entries)
        for costs in commit.costs:
            self.costs.add(costs)
        self.head = commit.head

    def snapshot(self, head_offset: int = 0) -> tuple[Snapshot, Array]:
        entries, precise = self.weights.entries(), self._precise
        record = Snapshot(
            precise_weights=b"" if precise is None else precise[entries["index"]].tobytes(),
            head=self.head,
            head_offset=head_offset,
            spec=self.spec.to_json(),
            costs=self.costs.as_record(),
            cost_totals=self.costs.totals.tobytes(),
            names={str(index): name for index, name in self.names.items()},
        )
        return record, entries

    def require_spec(self, spec: Spec) -> None:
        if differences := spec.differences(self.spec):
            raise ConfigError(
                f"the config disagrees with the model: {'; '.join(differences)}\n"
                "Undo that, or start a new model from the old weights: `export` with the old "
                "config, then give the new one another name and model.start_from = FILE."
            )
