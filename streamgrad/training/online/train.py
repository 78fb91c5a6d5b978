"""Online learning over a stream of events."""

from collections import deque
from collections.abc import Callable
from itertools import chain

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.events.read_ahead import SLICES_AHEAD, read_ahead
from streamgrad.events.stream import EventStream
from streamgrad.features.stages import staged
from streamgrad.jit import Array
from streamgrad.model.costs import Sums
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest
from streamgrad.reports.verdict import absence_as_class, has_one_class
from streamgrad.training.online.passes import Passes, reordered
from streamgrad.training.online.rounds import Rounds

_NAMING_CELLS = 1_000_000


def train(
    config: Config,
    stream: EventStream,
    workers: int = 1,
    passes: Passes | None = None,
    on_predictions: Callable[[Array], None] | None = None,
) -> ModelState:
    """`on_predictions` gets the rows' predictions, each by the model of `label.delay` before."""
    column = "predictions" if config.label.delay is None else "served_predictions"
    on_scores = (lambda scores: on_predictions(getattr(scores, column))) if on_predictions else None
    seed = load_state(config.model.start_from) if config.model.start_from else None
    rounds: Rounds = Rounds(config, workers, seed, on_scores, lambda _: rounds.rejects.log_new())
    spec = rounds.model.spec
    slices = reordered(staged(stream, spec, labelled=True), passes or Passes())
    latest: deque[Cells] = deque()
    naming_events, latest_events = min(NAMING_EVENTS, _NAMING_CELLS // len(spec.fields)), 0
    for events, ready in read_ahead(
        chain.from_iterable(map(rounds.featurized, slices)), SLICES_AHEAD
    ):
        rounds.learn(events, ready)
        latest.append(events.cells)
        latest_events += len(events.rows)
        while latest_events - len(latest[0].status) >= naming_events:
            latest_events -= len(latest.popleft().status)
    model = rounds.finish()
    require_absence_is_no_class(model)
    model.names = name_strongest(model, rounds.worker.featurizer, latest)
    return model


def require_absence_is_no_class(model: ModelState) -> None:
    """proto3 and others leave out false, which would leave a model of the true rows alone."""
    unlabelled, learned = model.head.rejects.get("no_label", 0), model.head.total("learned")
    if unlabelled > learned / 100 and has_one_class(Sums(*model.costs.totals), model.loss):
        raise DataError(absence_as_class(model.spec.label.field, unlabelled))
