"""A stored model's predictions for a stream of events."""

from collections.abc import Iterator

from streamgrad.events.read_ahead import SLICES_AHEAD, read_ahead
from streamgrad.events.stream import EventStream
from streamgrad.features.featurize import Featurizer
from streamgrad.features.rejects import RejectReport
from streamgrad.features.rows import Rows
from streamgrad.features.stages import staged
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.jit import Array
from streamgrad.learners.scoring import predict
from streamgrad.model.state import ModelState


class StreamScorer:
    def __init__(self, model: ModelState, logs: bool = True) -> None:
        self.rejects = RejectReport(prefix="")
        self._model, self._logs = model, logs

    def predictions(
        self, stream: EventStream, labelled: bool = False
    ) -> Iterator[tuple[Rows, Array]]:
        """A row that cannot be read gets NaN, and the first few are reported."""
        predictor, link = self._model.predictor, self._model.link
        for rows in self.rows(stream, labelled):
            yield rows, predict(predictor, link, rows)

    def rows(self, stream: EventStream, labelled: bool) -> Iterator[Rows]:
        return read_ahead(self._rows(stream, labelled), SLICES_AHEAD)

    def _rows(self, stream: EventStream, labelled: bool) -> Iterator[Rows]:
        featurizer, scaling = Featurizer(self._model.spec), self._model.scaling
        spec, windows = self._model.spec, self._model.windows
        if labelled:  # windows move on with the rows, as they would in a pipeline
            stream, windows = in_event_order(stream, spec), windows.copy()
        for events in staged(stream, spec, labelled, windows=windows):
            for part, rows in featurizer.parts(events, scaling, labelled):
                self.rejects.note(featurizer, part, rows)
                if self._logs:
                    self.rejects.log_new()
                yield rows
