"""Grid search and the learning curve, both on a holdout."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.config import Config
from streamgrad.errors import DataError
from streamgrad.features.spec import Spec
from streamgrad.files.file_stream import OnProgress
from streamgrad.reports.status import LOSS_NAMES
from streamgrad.training.selection.grid import Grid, candidates, describe
from streamgrad.training.selection.holdout import Fit, Holdout, Loss
from streamgrad.training.solver import Solver

_RIDGES_A_PASS = 32
_FEWEST_EXAMPLES = 10
_WIDEST_SPAN = 100  # between the curve's largest and smallest training set
_WIDE_GAP = 0.05  # as a share of the validation loss
_NEAR_PERFECT = 0.001  # as a share of a constant's loss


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
    report = _heading(holdout, fit, solver) | {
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


def _heading(holdout: Holdout, fit: Fit, solver: Solver) -> dict[str, Any]:
    return {
        "solver": solver.name,
        "loss_name": LOSS_NAMES[fit.spec.loss],
        "rows": holdout.sizes,
        "rejects": fit.rejects,
    }


def learning_curve(
    holdout: Holdout, config: Config, solver: Solver, points: int, on_progress: OnProgress | None
) -> dict[str, Any]:
    """Each training set holds the smaller ones. By time, they are the latest rows."""
    most = len(holdout.training)
    fewest = min(max(most // _WIDEST_SPAN, _FEWEST_EXAMPLES), most)
    sizes = sorted({round(size) for size in np.geomspace(fewest, most, points).tolist()})
    curve = []
    for done, size in zip(itertools.accumulate(sizes), sizes, strict=True):
        part = holdout.training[-size:]
        try:
            fit = holdout.fit(config, solver, part)
        except DataError:
            if size == most:
                raise
            continue  # too few rows to decide the weights, or to hold both classes
        [training], [validation] = (holdout.losses([fit], p) for p in (part, holdout.validation))
        if not math.isfinite(training.mean + validation.mean):
            raise DataError(f"the loss with {size:,} examples is infinite; look for a huge value")
        curve.append(
            {"examples": size, "training_loss": training.mean, "validation_loss": validation.mean}
        )
        if on_progress:
            on_progress(size, done / sum(sizes))
    verdict, advice = _judge(training, validation)
    report = {"points": curve, "baseline_loss": validation.constant}
    return _heading(holdout, fit, solver) | report | {"verdict": verdict, "advice": advice}


def _judge(training: Loss, validation: Loss) -> tuple[str, str]:
    """More data can close the gap between the two losses, and can do no more than that."""
    if validation.mean <= _NEAR_PERFECT * validation.constant or not validation.mean:
        return "good fit", "Good fit: the validation loss is all but zero."
    gap = validation.mean - training.mean
    noise = 2 * math.hypot(training.standard_error, validation.standard_error)
    # A few wild predictions are both the gap and its noise, so noise excuses only so much.
    if gap > max(_WIDE_GAP * validation.mean, min(noise, validation.mean / 3)):
        return "high variance", (
            f"High variance: the training loss is {gap / validation.mean:.0%} below the "
            "validation loss. More data will help; so may a higher l2, or fewer features."
        )
    return "high bias", (
        "High bias: the training and validation losses have met, so more data will help little. "
        "Add features or crosses, or lower l2; what is left may also be noise."
    )
