"""The Python API: load a model, and predict."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from streamgrad.compiled import Array
from streamgrad.errors import DataError
from streamgrad.features.featurize import Featurizer
from streamgrad.features.naming import Namer
from streamgrad.features.rows import Rows
from streamgrad.formats.cells import Cells, encode_json
from streamgrad.formats.json_events import JsonDecoder
from streamgrad.model.file import load_state
from streamgrad.model.loss import Link, score
from streamgrad.model.state import ModelState

Event = Mapping[str, Any]


def load(path: str | Path) -> "Model":
    """Open a file that `streamgrad train` or `streamgrad export` wrote."""
    return Model(load_state(path))


class Model:
    """One version of a model. Threads may share it."""

    def __init__(self, state: ModelState) -> None:
        self.state = state
        self.featurizer = Featurizer(state.spec)
        self._decoder = JsonDecoder(self.featurizer.tree)
        self._scaling = state.scaling
        self._link = Link.of(state.spec, self._scaling)
        self._lock = threading.Lock()

    @property
    def version(self) -> int:
        return self.state.head.version

    @property
    def loss(self) -> str:
        """ "logistic" if predictions are probabilities, "squared" if they are quantities."""
        return self.state.spec.loss

    @property
    def fields(self) -> tuple[str, ...]:
        """The fields that the model reads. An event may lack some, and have others."""
        return self.state.spec.features.fields

    def predict(self, events: Iterable[Event]) -> npt.NDArray[np.float64]:
        """A prediction for each event. Raises DataError if one holds an unusable value."""
        if isinstance(events, Mapping):
            raise TypeError("predict takes several events; use predict_one for one")
        parts, first = [np.empty(0)], 0
        with self._lock:
            for rows, predictions in self.score_cells(self._decoder.decode(encode_json(events))):
                self._check(rows, first)
                parts.append(predictions)
                first += len(predictions)
        return np.concatenate(parts)

    def predict_one(self, event: Event) -> float:
        return float(self.predict([event])[0])

    def explain(self, event: Event) -> dict[str, float]:
        """Each feature's share, largest first. They add up to the prediction, or its log-odds."""
        with self._lock:
            return self.explain_cells(self._decoder.decode(encode_json([event])), 0)

    def explain_cells(self, cells: Cells, event: int) -> dict[str, float]:
        rows = self.featurizer.rows(cells, self._scaling, event, event + 1, labelled=False)
        self._check(rows, event)
        namer, shares = Namer(self.featurizer, self._scaling), {"intercept": self._link.centre}
        features = (
            column[: rows.bounds[1]].tolist() for column in (rows.indices, rows.values, rows.groups)
        )
        for index, value, group in zip(*features, strict=True):
            name = namer.name(cells, event, group, index)
            share = self._link.spread * value * float(self.state.values[index])
            shares[name] = shares.get(name, 0.0) + share
        return dict(sorted(shares.items(), key=lambda item: -abs(item[1])))

    def score_cells(self, cells: Cells, labelled: bool = False) -> Iterator[tuple[Rows, Array]]:
        for rows in self.featurizer.all_rows(cells, self._scaling, labelled):
            yield rows, score(self.state.values, self._link, rows)[0]

    def _check(self, rows: Rows, first: int) -> None:
        if rows.status.any():
            row = int(np.flatnonzero(rows.status)[0])
            raise DataError(f"event {first + row}: {self.featurizer.explain_status(rows, row)}")
