"""Batch fits: reads the events once, solves for any `l2`, and makes a model of the answer."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamgrad.config import Learning
from streamgrad.errors import DataError
from streamgrad.events.reasons import SKIPPED
from streamgrad.events.stream import EventSlice, OnProgress
from streamgrad.features.spec import Spec
from streamgrad.jit import Array
from streamgrad.learners.families import family_of
from streamgrad.learners.linear.family import LinearFamily
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.network.family import NetworkFamily
from streamgrad.model.parameters import pack
from streamgrad.model.records import Progress
from streamgrad.model.state import ModelState
from streamgrad.protocol.reducer import first_commit
from streamgrad.reports.status import status_of
from streamgrad.reports.strongest import name_strongest
from streamgrad.reports.verdict import NO_GAIN, absence_as_class
from streamgrad.training.batch import descent, exact
from streamgrad.training.batch.chunks import ChunkMaker, batch_featurizer
from streamgrad.training.batch.dask_shards import DaskShards, connect
from streamgrad.training.batch.gradients import renumber
from streamgrad.training.batch.network_fit import fit_network
from streamgrad.training.batch.objective import (
    Solution,
    category_sets,
    fitting_penalty,
    penalties_for,
    require_finite,
)
from streamgrad.training.batch.shards import Shards, StoredShards, StreamedShards, cores
from streamgrad.training.solver import Solver

log = logging.getLogger(__name__)

_FIRST_PENALTY = 100.0  # in rows; strong, since a weak one would hide what chance explains
_ROUGH_FITS, _ROUGH_TOLERANCE = 2, 1e-5


class Problem:
    """Events that have been read and summed or stored. Made by `open_problem`."""

    def __init__(
        self, maker: ChunkMaker, solver: Solver, sums: exact.Gram | descent.MeanCost
    ) -> None:
        self.spec, self.scaling, self.census = maker.spec, maker.scaling, maker.census
        self.sums, self.loss = sums, LOSSES[maker.spec.loss]
        self._first_cells, self._class_names = maker.first_cells, maker.class_names
        self._solver = solver
        self._steps_kept = descent.LBFGS_STEPS_KEPT if solver.name == "lbfgs" else 0
        self._latest: Array | None = None  # weights, for the next solve to start from

    def solve(self, learning: Learning, on_progress: OnProgress | None = None) -> Solution:
        """With no `l2`, each field of many values gets the penalty that the data shows for it."""
        columns = self.sums.columns[1:] if isinstance(self.sums, exact.Gram) else self.sums.columns
        penalties, rows = (
            penalties_for(self.spec, self.census, columns, learning.l2),
            self.census.learned,
        )
        is_given = learning.l2 or (self._solver.name == "gd" and learning.rate)
        sets = [] if is_given else category_sets(self.spec, self.census, columns)
        for places in sets:
            penalties[places] = _FIRST_PENALTY / rows
        for _ in range(_ROUGH_FITS if sets else 0):
            rough = self._solve(learning, penalties.copy(), _ROUGH_TOLERANCE, None)
            for places in sets:
                penalties[places] = (
                    fitting_penalty(rough, places, rows, self.loss.dispersion(rough.cost)) / rows
                )
        return self._solve(learning, penalties, self._solver.tolerance, on_progress)

    def _solve(
        self, learning: Learning, chosen: Array, tolerance: float, on_progress: OnProgress | None
    ) -> Solution:
        if isinstance(self.sums, exact.Gram):
            return exact.solve_exactly(self.sums, self.spec, chosen)

        costs, solver, stopping = self.sums, self._solver, self._stopping(tolerance, on_progress)
        if solver.name == "gd" and learning.rate:
            return descent.descend(costs, chosen, learning.rate, stopping)
        start = np.zeros(len(chosen)) if self._latest is None else self._latest
        try:
            solution = descent.minimise(costs, chosen, start, self._steps_kept, stopping)
        except descent.Separable:
            l2 = 1 / self.census.learned
            log.warning("The linear fields separate the classes, so l2 = %.3g is used, not 0", l2)
            chosen = np.where((chosen == 0) & (costs.columns > 0), l2, chosen)
            return self._solve(learning, chosen, tolerance, on_progress)
        self._latest = solution.weights
        return solution

    def _stopping(self, tolerance: float, on_progress: OnProgress | None) -> descent.Stopping:
        def on_step(share: float) -> None:
            if on_progress:
                on_progress(self.census.learned, share)

        return descent.Stopping(tolerance, self._solver.iterations, on_step)

    def model(self, solution: Solution, on_progress: OnProgress | None = None) -> ModelState:
        """The model as if it had learned these rows online, so that it can go on doing so.

        A network is fitted now, beside the solution.
        """
        census, rows = self.census, self.census.learned
        total = self.sums.weight if isinstance(self.sums, exact.Gram) else self.sums.total_weight
        # At the optimum, a weight's squared gradients add up to its curvature times the noise.
        squares = (
            rows * self.loss.dispersion(solution.cost) * (solution.curvatures + solution.penalties)
        )
        family = family_of(self.spec)
        linear = family.linear if isinstance(family, NetworkFamily) else LinearFamily(self.spec)
        entries, tuning = linear.fitted(
            solution.columns, solution.weights, squares, rows, total / rows
        )
        if isinstance(family, NetworkFamily) and isinstance(self.sums, descent.MeanCost):
            fit = fit_network(
                family, self.sums, solution, self._steps_kept, self._stopping(0, on_progress)
            )
            entries, tuning = (
                {**entries, **fit.entries},
                family.fitted(tuning, fit.share, fit.steps),
            )
        founding = first_commit(self.spec, bytes(16), {}, {})
        model = ModelState.founded_by(replace(founding, blocks=pack(family.blocks, entries)))
        rejected, skipped = sum(census.rejects.values()), census.statuses[SKIPPED]
        progress = Progress("rows", 0, rows + rejected + skipped, rows, rejected, skipped)
        model.head = replace(
            model.head,
            version=1,
            progress=(progress,),
            rejects=census.rejects,
            scaling=self.scaling.tobytes(),
            class_names=self._class_names,
            tuning=tuning.tobytes(),
        )
        model.set_precise(solution.columns, solution.weights)
        featurizer = batch_featurizer(self.spec)
        if solution.columns.max() >= featurizer.layout.first_hashed:
            model.names = name_strongest(model, featurizer, self._first_cells)
        return model

    def status(self, model: ModelState, solution: Solution) -> dict[str, Any]:
        """As `status` reports, but the loss is the final weights' over all the rows."""
        steps = len(solution.objectives) - 1
        if self._solver.name == "exact":
            advice = "Solved exactly."
        elif solution.converged:
            advice = f"Converged in {steps:,} step(s)."
        else:
            advice = f"Not converged after {steps:,} step(s); raise --iterations or model.l2."
        loss, baseline = (
            self.loss.reported_cost(solution.cost, model.link),
            self.census.baseline_cost(self.loss, model.link),
        )
        state = "converged" if solution.converged else "improving"
        # Even noise fits its own rows a little: by about a part in the rows for each weight.
        chance_gain = min(np.count_nonzero(solution.curvatures) / self.census.learned, 0.02)
        if solution.converged and baseline and loss >= (1 - NO_GAIN - chance_gain) * baseline:
            state = "no_better"
            advice += " The model is no better than a constant; check the fields."
        if share := model.family.network_share(model.tuning):
            advice += f" That is the linear model; a network makes {share:.0%} of each prediction."
        return status_of(model, {}) | {
            "loss": loss,
            "baseline_loss": baseline,
            "convergence": state,
            "advice": advice,
            "solver": self._solver.name,
            "iterations": steps,
            "objectives": solution.objectives,
            "features": int(np.count_nonzero(solution.curvatures)),
        }


@contextmanager
def open_problem(spec: Spec, slices: Iterator[EventSlice], solver: Solver) -> Iterator[Problem]:
    with ExitStack() as stack:
        client = stack.enter_context(connect(solver.scheduler)) if solver.scheduler else None
        family = "linear" if solver.name == "exact" else spec.family
        spec = replace(spec, family=family, fine_values=False)
        maker, count = ChunkMaker(spec, slices, solver.intercept), solver.workers or cores()
        products = partial(exact.sum_products, len(spec.numbers))
        if solver.name == "exact" and not client:
            yield Problem(maker, solver, StreamedShards(maker, count).sum(products))
            return
        stored = stack.enter_context(closing(StoredShards(maker, count)))
        shards: Shards = DaskShards(client, stored, solver.workers) if client else stored
        if solver.name == "exact":
            exact.require_few(int(np.count_nonzero(maker.census.uses)))
            yield Problem(maker, solver, shards.sum(products))
        else:
            yield Problem(maker, solver, _costs(maker, stored, shards))


def _costs(maker: ChunkMaker, stored: StoredShards, shards: Shards) -> descent.MeanCost:
    """Number the features in use from the commonest down, which also keeps them in the cache."""
    census, loss = maker.census, LOSSES[maker.spec.loss]
    if loss.is_binary and census.positives in (0, census.learned):
        side = "positive" if census.positives else "negative"
        if unlabelled := census.rejects.get("no_label"):
            raise DataError(absence_as_class(maker.spec.label.field, unlabelled))
        raise DataError(f"all {census.learned:,} usable rows are {side}; a classifier needs both")
    used = np.flatnonzero(census.uses)
    columns = used[np.argsort(-census.uses[used], kind="stable")]
    numbers = np.zeros(len(census.uses), np.uint32)
    numbers[columns] = np.arange(len(columns))
    weight = stored.sum(partial(renumber, numbers))
    require_finite(weight, np.array(weight))
    return descent.MeanCost(
        shards, loss, maker.link, columns, census.uses[columns], census.learned, weight
    )
