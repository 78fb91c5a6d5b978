"""Online learning over files."""

import bisect
import logging
from collections import deque
from collections.abc import Callable, Iterator

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.events.read_ahead import SLICES_AHEAD, read_ahead
from streamgrad.events.reasons import REJECTS_SHOWN
from streamgrad.files.file_stream import Data
from streamgrad.jit import Array
from streamgrad.model.costs import Sums
from streamgrad.model.file import load_state
from streamgrad.model.records import Reject
from streamgrad.model.state import ModelState
from streamgrad.protocol.ports import Ready
from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest
from streamgrad.reports.verdict import absence_as_class, has_one_class
from streamgrad.training.online.passes import Passes, reordered
from streamgrad.training.online.rounds import Rounds

log = logging.getLogger(__name__)

_NAMING_CELLS = 1_000_000


def train(
    config: Config,
    data: Data,
    workers: int = 1,
    passes: Passes | None = None,
    on_predictions: Callable[[Array], None] | None = None,
) -> ModelState:
    """`on_predictions` gets each row's before-update prediction in order, NaN if it has none."""
    rejects = _RejectLog()
    on_scores = (lambda scores: on_predictions(scores.predictions)) if on_predictions else None

    seed = load_state(config.model.start_from) if config.model.start_from else None
    rounds = Rounds(config, workers, lambda cut: rejects.note(cut.rejects), seed, on_scores)
    slices = data.cells(rounds.model.spec, labelled=True)
    latest: deque[Cells] = deque()
    naming_events = min(NAMING_EVENTS, _NAMING_CELLS // len(rounds.model.spec.fields))
    latest_events = 0

    def featurized() -> Iterator[tuple[Cells, Ready | None]]:
        events = 0
        for cells, path, first_row in reordered(slices, passes or Passes()):
            rejects.note_place(events, path, first_row)
            events += len(cells.status)
            yield from rounds.featurized(cells)

    for cells, ready in read_ahead(featurized(), SLICES_AHEAD):
        rounds.learn(cells, ready)
        latest.append(cells)
        latest_events += len(cells.status)
        while latest_events - len(latest[0].status) >= naming_events:
            latest_events -= len(latest.popleft().status)
    model = rounds.finish()
    if not model.head.total("learned"):
        cause = rejects.shown[0] if rejects.shown else "all are empty or fail label.filter"
        raise DataError(f"none of the {rounds.events:,} rows can be learned: {cause}")
    require_absence_is_no_class(model)
    model.names = name_strongest(model, rounds.worker.featurizer, latest)
    return model


def require_absence_is_no_class(model: ModelState) -> None:
    """proto3 and others leave out false, which would leave a model of the true rows alone."""
    unlabelled, learned = model.head.rejects.get("no_label", 0), model.head.total("learned")
    if unlabelled > learned / 100 and has_one_class(Sums(*model.costs.totals), model.spec.loss):
        raise DataError(absence_as_class(model.spec.label.field, unlabelled))


class _RejectLog:
    """Finds the file and row of the first few rejects."""

    def __init__(self) -> None:
        self.shown: list[str] = []
        self._starts: list[tuple[int, str]] = []

    def note_place(self, offset: int, path: str, first_row: int) -> None:
        if first_row == 0:
            self._starts.append((offset, path))

    def note(self, rejects: list[Reject]) -> None:
        for reject in rejects[: REJECTS_SHOWN - len(self.shown)]:
            position = bisect.bisect(self._starts, reject.offset, key=lambda start: start[0])
            start, path = self._starts[position - 1]
            self.shown.append(f"{path}, row {reject.offset - start + 1:,}: {reject.message}")
            log.warning("Rejected %s", self.shown[-1])
