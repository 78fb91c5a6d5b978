"""The holdout runner: splits the events once, fits on one part, and measures on another."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config, Features
from streamgrad.errors import ConfigError, DataError
from streamgrad.events.reasons import OK
from streamgrad.events.spool import Spool, select
from streamgrad.features.layout import table_size
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from streamgrad.files.file_stream import Data
from streamgrad.files.opening import STDIN
from streamgrad.jit import Array
from streamgrad.learners.losses import Link, score
from streamgrad.model.costs import Sums
from streamgrad.model.file import load_state
from streamgrad.model.state import ModelState
from streamgrad.reports.evaluation import Outcomes, evaluate
from streamgrad.reports.status import LOSS_NAMES
from streamgrad.reports.strongest import NAMING_EVENTS, name_strongest
from streamgrad.training.batch.chunks import batch_featurizer
from streamgrad.training.batch.problem import open_problem
from streamgrad.training.batch.scaling import Piece, pieces_of
from streamgrad.training.online.rounds import Rounds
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
    values: Array  # the whole table of weights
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

    def __init__(self, config: Config, data: Data, splitting: Splitting, spool: Spool) -> None:
        spec, self._spool = Spec.of(config), spool
        times = _times(spec, data, splitting.time_field) if splitting.time_field else None
        self._stored = [
            (spool.write(piece.cells), len(piece.cells.status), piece.place)
            for piece in pieces_of(data, spec)
        ]
        count = sum(events for _, events, _ in self._stored)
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

    def pieces(self, part: range) -> Iterator[Piece]:
        """In the data's own order."""
        first = 0
        for position, count, place in self._stored:
            ranks, first = self._ranks[first : first + count], first + count
            events = np.flatnonzero((ranks >= part.start) & (ranks < part.stop))
            if len(events):
                cells = select(self._spool.read(position), events)
                yield Piece(cells, partial(_place_among, place, events))

    def fits(
        self, configs: Sequence[Config], solver: Solver, part: range
    ) -> Iterator[Fit | DataError]:
        """A fit of each config, or why there is none. They must have one spec.

        A batch solver reads the part once for them all.
        """
        if solver.name == "sgd":
            yield from (_or_fault(self._learn_online, c, solver, part) for c in configs)
            return
        with open_problem(Spec.of(configs[0]), self.pieces(part), solver) as problem:

            def solve(config: Config) -> Fit:
                solution, values = problem.solve(config.model), np.zeros(table_size(problem.spec))
                values[solution.columns] = solution.weights
                model, rejects = partial(problem.model, solution), problem.census.rejects
                return Fit(
                    problem.spec, problem.scaling, values, solution.converged, rejects, model
                )

            yield from (_or_fault(solve, config) for config in configs)

    def fit(self, config: Config, solver: Solver, part: range) -> Fit:
        [fit] = self.fits([config], solver, part)
        if isinstance(fit, DataError):
            raise fit
        return fit

    def losses(self, fits: Sequence[Fit], part: range) -> list[MeasuredLoss]:
        """Of fits that share a spec and a scaling, in one pass."""
        spec, scaling = fits[0].spec, fits[0].scaling
        link, featurizer = Link.of(spec, scaling), batch_featurizer(spec)
        totals = np.zeros((len(fits), len(Sums._fields)))
        for piece in self.pieces(part):
            for rows in featurizer.all_rows(piece.cells, scaling, labelled=True):
                is_usable = rows.status == OK
                weights, labels = rows.weights[is_usable], rows.labels[is_usable] - link.centre
                for fit, total in zip(fits, totals, strict=True):
                    costs = score(fit.values, link, rows)[1, is_usable]
                    with np.errstate(over="ignore", invalid="ignore"):
                        terms = np.stack([costs, costs**2, labels, labels**2])
                        total[:6] += len(weights), weights.sum(), *(terms @ weights)
        return [_loss(Sums(*total), spec) for total in totals.tolist()]

    def evaluate(self, fit: Fit, part: range) -> dict[str, Any]:
        link, featurizer = Link.of(fit.spec, fit.scaling), batch_featurizer(fit.spec)
        scored = (
            (rows, score(fit.values, link, rows)[0])
            for piece in self.pieces(part)
            for rows in featurizer.all_rows(piece.cells, fit.scaling, labelled=True)
        )
        return evaluate(fit.spec.loss, *Outcomes.of(scored, "the test set"))

    def _learn_online(self, config: Config, solver: Solver, part: range) -> Fit:
        seed = load_state(config.model.start_from) if config.model.start_from else None
        complaints: list[str] = []
        rounds = Rounds(
            config,
            solver.workers or 1,
            lambda cut: complaints.extend(reject.message for reject in cut.rejects[:1]),
            seed,
        )
        for piece in self.pieces(part):
            rounds.learn(piece.cells)
        state = rounds.finish()
        if not state.head.total("learned"):
            raise DataError(
                f"no row can be learned: {[*complaints, 'all are empty or fail label.filter'][0]}"
            )
        if state.head.rejects.get("not_finite"):
            raise DataError("the weights grow without bound; lower the rate")

        def model() -> ModelState:
            latest = self.pieces(part[-NAMING_EVENTS:])
            state.names = name_strongest(state, rounds.worker.featurizer, (p.cells for p in latest))
            return state

        return Fit(state.spec, state.scaling, state.values, True, state.head.rejects, model)


@contextmanager
def open_holdout(config: Config, data: Data, splitting: Splitting) -> Iterator[Holdout]:
    with tempfile.TemporaryFile() as file:
        yield Holdout(config, data, splitting, Spool(file))


def _or_fault(fit: Callable[..., Fit], *arguments: Any) -> Fit | DataError:
    try:
        return fit(*arguments)
    except DataError as error:
        return error


def _place_among(place: Callable[[int], str], events: Array, row: int) -> str:
    return place(int(events[row]))


def _loss(sums: Sums, spec: Spec) -> MeasuredLoss:
    mean, constant = sums.mean_cost(), sums.baseline_cost(spec.loss)
    if mean is None or constant is None:
        raise DataError("no row of the validation set can be scored against a label")
    variance = max(sums.cost_squared / sums.weight - mean * mean, 0.0)
    return MeasuredLoss(mean, math.sqrt(variance / sums.events), constant)


def _times(spec: Spec, data: Data, field: str) -> Array:
    """Each event's time, in a read of its own, since the model need not use the field."""
    if STDIN in data.paths or field == spec.label.field:
        raise ConfigError("--time-field takes a field other than the label, of files or a topic")
    clock = replace(spec, features=Features(linear=(field,)))
    featurizer, unscaled, times = batch_featurizer(clock), read_scaling(None, clock), []
    for cells, place in pieces_of(data._replace(on_progress=None), clock):
        slices = featurizer.all_rows(cells, unscaled, labelled=False)
        times.append(np.concatenate([np.empty(0), *(rows.numbers[:, 0] for rows in slices)]))
        for row in itertools.islice(np.flatnonzero(np.isnan(times[-1]) & (cells.status == OK)), 1):
            raise DataError(f'{place(int(row))}: "{field}" is neither a time nor a number')
    # Events that cannot be decoded are in no part's loss, so any place will do for them.
    return np.fmax(np.concatenate(times), -np.inf)  # type: ignore[no-any-return]


def report_heading(holdout: Holdout, fit: Fit, solver: Solver) -> dict[str, Any]:
    return {
        "solver": solver.name,
        "loss_name": LOSS_NAMES[fit.spec.loss],
        "rows": holdout.sizes,
        "rejects": fit.rejects,
    }
