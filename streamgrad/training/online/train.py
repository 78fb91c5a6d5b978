"""Online learning over a stream of events."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from msgspec.structs import replace

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.cells import Cells
from streamgrad.events.read_ahead import SLICES_AHEAD, read_ahead
from streamgrad.events.spool import Spool
from streamgrad.events.stream import EventSlice, EventStream
from streamgrad.features.computed.table import empty_table
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.jit import Array
from streamgrad.model.costs import Scores, Sums
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest
from streamgrad.reports.verdict import absence_as_class, has_one_class
from streamgrad.training.online.passes import Passes, reordered
from streamgrad.training.online.rounds import Rounds
from streamgrad.training.online.sortedness import Sortedness

_NAMING_CELLS = 1_000_000

OnPredictions = Callable[[Array, Sequence[str] | None], None]  # is told the classes too


def train_in_any_order(
    config: Config, stream: EventStream, workers: int, passes: Passes
) -> tuple[ModelState, str | None]:
    """Learn the rows again, shuffled, if they prove to be sorted; and say by which field."""
    spec, windows = _spec_of(config), first_windows(config)
    sortedness, kept, stream = Sortedness(spec), [], in_event_order(stream, spec)

    def watched() -> Iterator[EventSlice]:
        for events in staged(stream, spec, True, windows=windows):
            sortedness.observe(events.cells)
            if not stream.is_repeatable and sortedness.is_possible:
                kept.append((spool.write(events.cells), events.origin, events.rows))
            yield events

    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        model = _learn(config, watched(), windows, workers, passes)
        if (field := sortedness.sorted_by) is None:
            return model, None
        again = (
            staged(stream, spec, True, windows=first_windows(config))
            if stream.is_repeatable
            else (EventSlice(spool.read(at), origin, rows) for at, origin, rows in kept)
        )
        return _learn(
            config, again, windows, workers, passes._replace(shuffle=True), logs=False
        ), field


def train(
    config: Config,
    stream: EventStream,
    workers: int = 1,
    passes: Passes | None = None,
    on_predictions: OnPredictions | None = None,
) -> ModelState:
    """`on_predictions` gets the rows' predictions, each by the model of `label.delay` before."""
    spec, windows = _spec_of(config), first_windows(config)
    stream = stream if on_predictions else in_event_order(stream, spec)
    slices = staged(stream, spec, True, windows=windows)
    return _learn(config, slices, windows, workers, passes or Passes(), on_predictions)


def first_windows(config: Config) -> Array:
    """Those of the model that it starts from, if they are defined alike; or else empty ones."""
    spec, path = Spec.of(config), config.model.start_from
    if spec.windows and path and (seed := load_state(path)).spec.counts_as(spec):
        return seed.windows
    return empty_table(spec)


def _spec_of(config: Config) -> Spec:
    """Values are read as the model that it starts from has them."""
    spec, path = Spec.of(config), config.model.start_from
    return replace(spec, as_stored=load_state(path).spec.as_stored) if path else spec


def _learn(
    config: Config,
    slices: Iterator[EventSlice],
    windows: Array,
    workers: int,
    passes: Passes,
    on_predictions: OnPredictions | None = None,
    logs: bool = True,
) -> ModelState:
    seed = load_state(config.model.start_from) if config.model.start_from else None

    def on_scores(scores: Scores) -> None:
        scored, classes = scores.tables[int(config.label.delay is not None)], rounds.worker.classes
        if on_predictions:
            on_predictions(scored[0] if classes is None else scored[:-1].T, classes)

    rounds: Rounds = Rounds(
        config, workers, seed, on_scores, lambda _: rounds.rejects.log_new() if logs else None
    )
    spec, slices = rounds.model.spec, reordered(slices, passes)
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
    model.take_windows(windows)
    require_absence_is_no_class(model)
    model.names = name_strongest(model, rounds.worker.featurizer, latest)
    return model


def require_absence_is_no_class(model: ModelState) -> None:
    """proto3 and others leave out false, which would leave a model of the true rows alone."""
    unlabelled, learned = model.head.rejects.get("no_label", 0), model.head.total("learned")
    if unlabelled > learned / 100 and has_one_class(Sums(*model.costs.totals), model.loss):
        raise DataError(absence_as_class(model.spec.label.field, unlabelled))
