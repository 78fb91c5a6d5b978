"""The holdout runner: splits the events once, fits on one part, and measures on another."""

import copy
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config, Features
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.cells import Cells
from streamgrad.events.kept import only_cells
from streamgrad.events.reasons import OK
from streamgrad.events.spool import Spool, select
from streamgrad.events.stream import EventSlice, EventStream
from streamgrad.features.computed.table import empty_table
from streamgrad.features.layout import table_size
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.jit import Array
from streamgrad.learners.families import family_of
from streamgrad.learners.family import Predictor
from streamgrad.learners.linear.weights import Weights
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.base import Outcomes
from streamgrad.learners.scoring import predict, score
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.reports.evaluation import evaluate, outcomes_of
from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest
from streamgrad.training.batch.chunks import batch_featurizer
from streamgrad.training.batch.problem import open_problem
from streamgrad.training.online.passes import Passes, reordered
from streamgrad.training.online.rounds import Rounds
from streamgrad.training.online.sortedness import Sortedness
from streamgrad.training.solver import Solver

_FEWEST_ROWS = 2  # in a part


class Splitting(NamedTuple):
    validation: float = 0.2
    test: float = 0.2
    by_time: bool = False
    time_field: str | None = None  # without one, time is the order of the rows
    seed: int = 0


class Fit(NamedTuple):
    spec: Spec
    scaling: Array
    predictor: Predictor
    converged: bool
    rejects: dict[str, int]  # among the rows that it was fitted to
    model: Callable[[], ModelState]


class MeasuredLoss(NamedTuple):
    """Log loss or squared error over a part."""

    mean: float
    standard_error: float
    constant: float  # of always predicting that part's mean label


class Holdout:
    """Each event has a rank, by chance or by time, and a part is a range of ranks."""

    def __init__(
        self, config: Config, stream: EventStream, splitting: Splitting, spool: Spool
    ) -> None:
        self._spec = spec = Spec.of(config)
        self._spool = spool
        stream, self._windows = in_event_order(stream, spec), empty_table(spec)
        times = _times(spec, stream, splitting.time_field) if splitting.time_field else None
        sortedness, self._stored = Sortedness(spec), []
        for events in staged(stream, spec, True, windows=self._windows):
            sortedness.observe(events.cells)
            self._stored.append((spool.write(events.cells), events.origin, events.rows))
        self._passes = Passes(shuffle=bool(sortedness.sorted_by) and not splitting.by_time)
        count = sum(len(rows) for _, _, rows in self._stored)
        if times is not None:
            self._ranks = np.argsort(np.argsort(times, kind="stable"))
        elif splitting.by_time:
            self._ranks = np.arange(count)
        else:
            self._ranks = np.random.default_rng(splitting.seed).permutation(count)
        tested = count - round(splitting.test * count)
        validated = tested - round(splitting.validation * count)
        self.training, self.validation = range(validated), range(validated, tested)
        self.test = range(tested, count)
        if min(len(self.training), len(self.validation)) < _FEWEST_ROWS:
            raise DataError(
                f"{count:,} row(s) leave {len(self.training)} to train on and "
                f"{len(self.validation)} to validate on; each needs at least {_FEWEST_ROWS}"
            )

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(getattr(self, name)) for name in ("training", "validation", "test")}

    def slices(self, part: range, spec: Spec) -> Iterator[EventSlice]:
        """In the data's own order. The spec may lack some of the holdout's fields."""
        first = 0
        for position, origin, rows in self._stored:
            ranks = self._ranks[first : (first := first + len(rows))]
            events = np.flatnonzero((ranks >= part.start) & (ranks < part.stop))
            if len(events):
                cells = select(self._spool.read(position), events)
                cells = _renumbered(cells, self._spec.fields, spec.fields)
                yield EventSlice(cells, origin, np.asarray(rows)[events])

    def fits(
        self, configs: Sequence[Config], solver: Solver, part: range
    ) -> Iterator[Fit | DataError]:
        """A fit of each config, or why there is none. They must have one spec.

        A batch solver reads the part once for them all.
        """
        if solver.name == "sgd":
            yield from (_or_fault(self._learn_online, c, solver, part) for c in configs)
            return
        with open_problem(spec := Spec.of(configs[0]), self.slices(part, spec), solver) as problem:

            def solve(config: Config) -> Fit:
                solution, values = problem.solve(config.model), np.zeros(table_size(problem.spec))
                values[solution.columns] = solution.weights
                predictor: Predictor = Weights(values, len(values) - (1 << problem.spec.bits))
                model, rejects = cache(partial(problem.model, solution)), problem.census.rejects
                if not family_of(problem.spec).is_additive:  # while the rows are still at hand
                    predictor = model().predictor
                return Fit(
                    problem.spec,
                    problem.scaling,
                    predictor,
                    solution.converged,
                    rejects,
                    model,
                )

            yield from (_or_fault(solve, config) for config in configs)

    def fit(self, config: Config, solver: Solver, part: range) -> Fit:
        [fit] = self.fits([config], solver, part)
        if isinstance(fit, DataError):
            raise fit
        return fit

    def model(self, fit: Fit) -> ModelState:
        (model := fit.model()).take_windows(self._windows)
        return model

    def losses(self, fits: Sequence[Fit], part: range) -> list[MeasuredLoss]:
        """Of fits that share a spec and a scaling, in one pass."""
        spec, scaling = fits[0].spec, fits[0].scaling
        loss, featurizer = LOSSES[spec.loss], batch_featurizer(spec)
        link, totals, seen = loss.link(scaling, spec), np.zeros((len(fits), 2)), []
        for events in self.slices(part, spec):
            for rows in featurizer.all_rows(events.cells, scaling, labelled=True):
                seen.append(Outcomes.of_rows(rows))
                for fit, total in zip(fits, totals, strict=True):
                    costs = score(fit.predictor, link, rows)[-1, rows.status == OK]
                    with np.errstate(over="ignore", invalid="ignore"):
                        total += np.stack([costs, costs**2]) @ seen[-1].weights
        if not (outcomes := Outcomes.joined(seen)).weights.any():
            raise DataError("no row of the validation set can be scored against a label")
        with np.errstate(over="ignore", invalid="ignore"):
            constant = outcomes.mean(loss.costs(loss.constant(outcomes, link), link))
            means, squares = totals.T / outcomes.weights.sum()
            errors = np.sqrt(np.fmax(squares - means**2, 0) / len(outcomes.labels))
        return [
            MeasuredLoss(*found, constant)
            for found in zip(means.tolist(), errors.tolist(), strict=True)
        ]

    def costs(self, fit: Fit, part: range) -> Array:
        """Each row's cost, or NaN; and its weight."""
        link, featurizer = (
            LOSSES[fit.spec.loss].link(fit.scaling, fit.spec),
            batch_featurizer(fit.spec),
        )
        return np.hstack(
            [
                np.array([score(fit.predictor, link, rows)[-1], rows.weights])
                for events in self.slices(part, fit.spec)
                for rows in featurizer.all_rows(events.cells, fit.scaling, labelled=True)
            ]
        )

    def evaluate(self, fit: Fit, part: range) -> dict[str, Any]:
        loss, featurizer = LOSSES[fit.spec.loss], batch_featurizer(fit.spec)
        link = loss.link(fit.scaling, fit.spec)
        scored = (
            (rows, predict(fit.predictor, link, rows))
            for events in self.slices(part, fit.spec)
            for rows in featurizer.all_rows(events.cells, fit.scaling, labelled=True)
        )
        return evaluate(loss, link, outcomes_of(scored, "the test set"))

    def _learn_online(self, config: Config, solver: Solver, part: range) -> Fit:
        seed = load_state(config.model.start_from) if config.model.start_from else None
        rounds = Rounds(config, solver.workers or 1, seed)
        for events in reordered(self.slices(part, rounds.model.spec), self._passes):
            rounds.learn(events)
        state = rounds.finish()
        if state.head.rejects.get("not_finite"):
            raise DataError("the weights grow without bound; lower the rate")

        def model() -> ModelState:
            latest = self.slices(part[-NAMING_EVENTS:], state.spec)
            state.names = name_strongest(state, rounds.worker.featurizer, (p.cells for p in latest))
            return state

        return Fit(state.spec, state.scaling, state.predictor, True, state.head.rejects, model)


@contextmanager
def open_holdout(config: Config, stream: EventStream, splitting: Splitting) -> Iterator[Holdout]:
    with tempfile.TemporaryFile() as file:
        yield Holdout(config, stream, splitting, Spool(file))


def _renumbered(cells: Cells, fields: Sequence[str], wanted: Sequence[str]) -> Cells:
    if fields == wanted:
        return cells
    places = {name: number for number, name in enumerate(wanted)}
    numbers = np.array([places.get(name, -1) for name in fields], np.int16)[cells.cells["field"]]
    cells.cells["field"] = numbers
    return only_cells(cells, numbers >= 0)


def _or_fault(fit: Callable[..., Fit], *arguments: Any) -> Fit | DataError:
    try:
        return fit(*arguments)
    except DataError as error:
        return error


def _times(spec: Spec, stream: EventStream, field: str) -> Array:
    """Each event's time, in a read of its own, since the model need not use the field."""
    if not stream.is_repeatable or field == spec.label.field:
        raise ConfigError("--time-field takes a field other than the label, of files or a topic")
    clock = replace(
        spec,
        features=Features(linear=(field,)),
        windows={},
        derived={
            n: spec.derived[n] for n in spec.computed.behind(spec.label.fields) if n in spec.derived
        },
    )
    featurizer, unscaled, times = batch_featurizer(clock), read_scaling(None, clock), []
    quiet = copy.copy(stream)
    quiet.on_progress = None
    for events in staged(quiet, clock, labelled=True):
        for part, rows in featurizer.parts(events, unscaled, labelled=False):
            times.append(rows.numbers[:, 0])
            for row in np.flatnonzero(np.isnan(times[-1]) & (part.cells.status == OK))[:1].tolist():
                raise DataError(f'{part.place(row)}: "{field}" is neither a time nor a number')
    # Events that cannot be decoded are in no part's loss, so any place will do for them.
    return np.fmax(np.concatenate(times), -np.inf)  # type: ignore[no-any-return]


def report_heading(holdout: Holdout, fit: Fit, solver: Solver) -> dict[str, Any]:
    return {
        "solver": solver.name,
        "loss_name": LOSSES[fit.spec.loss].title,
        "rows": holdout.sizes,
        "rejects": fit.rejects,
    }
