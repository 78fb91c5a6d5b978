"""Grid search on a holdout."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.events.stream import OnProgress
from streamgrad.features.spec import Spec
from streamgrad.training.selection.grid import Grid, candidates, describe
from streamgrad.training.selection.holdout import Fit, Holdout, report_heading
from streamgrad.training.solver import Solver

_RIDGES_A_PASS = 32


class Tuned(NamedTuple):
    report: dict[str, Any]
    config: Config
    fit: Fit


def tune(
    holdout: Holdout, config: Config, grid: Grid, solver: Solver, on_progress: OnProgress | None
) -> Tuned:
    """The winner is fitted again with the validation rows too, and only then meets the test set."""
    points = candidates(config, grid)
    by_spec: dict[str, list[int]] = defaultdict(list)
    # The strongest penalty first: it is quick, and each fit starts the next.
    for number in sorted(range(len(points)), key=lambda number: -points[number][1].model.l2):
        by_spec[Spec.of(points[number][1]).to_json()].append(number)
    results: dict[int, dict[str, Any]] = {}
    for numbers in by_spec.values():
        trials = _trials(holdout, [points[number][1] for number in numbers], solver)
        for number, result in zip(numbers, trials, strict=True):
            results[number] = {"settings": points[number][0]} | result
            if on_progress:
                on_progress(len(holdout.training), len(results) / (len(points) + 1))
    scored = [number for number, result in results.items() if not result["failure"]]
    if not scored:
        raise DataError(
            f"no setting can be fitted; {describe(points[0][0])}: {results[0]['failure']}"
        )
    best = min(scored, key=lambda number: results[number]["validation_loss"])
    settings, winner = points[best]
    fit = holdout.fit(winner, solver, range(holdout.validation.stop))
    report = report_heading(holdout, fit, solver) | {
        "candidates": [results[number] for number in range(len(points))],
        "best": settings,
        "validation_loss": results[best]["validation_loss"],
        "at_edge": [key for key, values in grid.items() if _is_at_edge(settings[key], values)],
        "test": holdout.evaluate(fit, holdout.test) if holdout.test else None,
    }
    return Tuned(report, winner, fit)


def _trials(
    holdout: Holdout, configs: Sequence[Config], solver: Solver
) -> Iterator[dict[str, Any]]:
    fits = holdout.fits(configs, solver, holdout.training)
    while some := list(itertools.islice(fits, _RIDGES_A_PASS if solver.name == "exact" else 1)):
        fitted = [fit for fit in some if isinstance(fit, Fit)]
        losses = iter(holdout.losses(fitted, holdout.validation) if fitted else ())
        for fit in some:
            if isinstance(fit, DataError):
                yield {"validation_loss": None, "converged": False, "failure": str(fit)}
            elif math.isfinite(loss := next(losses).mean):
                yield {"validation_loss": loss, "converged": fit.converged, "failure": None}
            else:
                yield {
                    "validation_loss": None,
                    "converged": False,
                    "failure": "the loss is infinite",
                }


def _is_at_edge(value: Any, values: list[Any]) -> bool:
    is_scale = len(values) > 2 and isinstance(value, float) and value > 0
    return is_scale and value in (min(values), max(values))
