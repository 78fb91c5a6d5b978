"""Fits a model to a stream by any solver."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from streamgrad.config import Config
from streamgrad.events.stream import EventStream, OnProgress
from streamgrad.features.computed.table import empty_table
from streamgrad.features.spec import Spec
from streamgrad.features.stages import staged
from streamgrad.features.stages.event_order import in_event_order
from streamgrad.model.state import ModelState
from streamgrad.reports.status import status_of
from streamgrad.training.online.passes import Passes
from streamgrad.training.online.train import OnPredictions, train, train_in_any_order
from streamgrad.training.solver import Solver

Progress = Callable[[str], AbstractContextManager[OnProgress | None]]


def fit_model(
    config: Config,
    stream: EventStream,
    solver: Solver,
    passes: Passes,
    on_predictions: OnPredictions | None = None,
    progress: Progress = lambda doing: nullcontext(),
) -> tuple[ModelState, dict[str, Any]]:
    """The model, and its status."""
    solver.check(config.model)
    if solver.name != "sgd":
        return _solve(config, stream, solver, progress)
    keeps_order = on_predictions or stream.is_in_time_order or not config.model.tunes_rates
    with progress("Learning") as stream.on_progress:
        if passes.shuffle is None and not keeps_order:
            model, field = train_in_any_order(config, stream, solver.workers or 1, passes)
        else:
            model, field = train(config, stream, solver.workers or 1, passes, on_predictions), None
    return model, status_of(model, {}) | {"sorted_by": field}


def _solve(
    config: Config, stream: EventStream, solver: Solver, progress: Progress
) -> tuple[ModelState, dict[str, Any]]:
    from streamgrad.training.batch.problem import open_problem

    windows = empty_table(spec := Spec.of(config))
    with ExitStack() as stack:
        with progress("Reading") as stream.on_progress:
            slices = staged(in_event_order(stream, spec), spec, True, windows=windows)
            problem = stack.enter_context(open_problem(spec, slices, solver))
        problem.census.report.log_new()
        with progress("Solving") as advance:
            solution = problem.solve(config.model, advance)
            model = problem.model(solution, advance)
    model.take_windows(windows)
    return model, problem.status(model, solution)
