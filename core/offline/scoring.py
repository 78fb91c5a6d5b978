"""A stored model's predictions for the rows of files."""

import logging
from collections.abc import Iterator

import numpy as np

from streamgrad.api import Model
from streamgrad.compiled import Array
from streamgrad.errors import DataError
from streamgrad.features.rows import Rows
from streamgrad.formats.reasons import SKIPPED
from streamgrad.offline.evaluation import Outcomes
from streamgrad.offline.events import Data

log = logging.getLogger(__name__)

BAD_ROWS_SHOWN = 5


class FileScorer:
    def __init__(self, model: Model) -> None:
        self.bad_rows = 0
        self._model = model

    def predictions(self, data: Data, labelled: bool = False) -> Iterator[tuple[Rows, Array]]:
        """A row that cannot be read gets NaN, and the first few are reported."""
        has_values = False
        for piece in data.cells(self._model.state.spec, labelled):
            has_values = has_values or bool(piece.cells.bounds[-1])
            first = 0
            for rows, predictions in self._model.score_cells(piece.cells, labelled):
                bad = np.flatnonzero(rows.status > SKIPPED).tolist()
                for row in bad[: max(BAD_ROWS_SHOWN - self.bad_rows, 0)]:
                    cause = self._model.featurizer.explain_status(rows, row)
                    log.warning("%s: %s", piece.place(first + row), cause)
                self.bad_rows += len(bad)
                first += len(predictions)
                yield rows, predictions
        if not has_values and not self.bad_rows:
            fields = ", ".join(self._model.fields[:5])
            raise DataError(f"{data.paths[0]} has none of the model's fields, such as {fields}")

    def outcomes(self, data: Data) -> Outcomes:
        return Outcomes.of(self.predictions(data, labelled=True), data.paths[0])
