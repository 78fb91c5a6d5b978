"""A stored model's predictions for the rows of files."""

import logging
from collections.abc import Iterator

import numpy as np

from streamgrad.api import Model
from streamgrad.events.read_ahead import SLICES_AHEAD, read_ahead
from streamgrad.events.reasons import REJECTS_SHOWN, SKIPPED
from streamgrad.features.rows import Rows
from streamgrad.files.file_stream import Data
from streamgrad.jit import Array
from streamgrad.learners.losses import Link, score
from streamgrad.reports.evaluation import Outcomes

log = logging.getLogger(__name__)


class FileScorer:
    def __init__(self, model: Model) -> None:
        self.bad_rows = 0
        self._model = model

    def predictions(self, data: Data, labelled: bool = False) -> Iterator[tuple[Rows, Array]]:
        """A row that cannot be read gets NaN, and the first few are reported."""
        state = self._model.state
        link = Link.of(state.spec, state.scaling)
        for rows in read_ahead(self._rows(data, labelled), SLICES_AHEAD):
            yield rows, score(state.values, link, rows)[0]

    def _rows(self, data: Data, labelled: bool) -> Iterator[Rows]:
        state, featurizer = self._model.state, self._model.featurizer
        for piece in data.cells(state.spec, labelled):
            first = 0
            for rows in featurizer.all_rows(piece.cells, state.scaling, labelled):
                bad = np.flatnonzero(rows.status > SKIPPED).tolist()
                for row in bad[: max(REJECTS_SHOWN - self.bad_rows, 0)]:
                    log.warning("%s", piece.explain(featurizer, rows, first, row))
                self.bad_rows += len(bad)
                first += len(rows.status)
                yield rows

    def outcomes(self, data: Data) -> Outcomes:
        return Outcomes.of(self.predictions(data, labelled=True), data.paths[0])
