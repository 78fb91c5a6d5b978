"""Which solver fits a model, and how."""

from __future__ import annotations

import functools
from typing import Any

import click

from streamgrad.cli.options.common import (
    Callback,
)


def solver_options(command: Callback) -> Callback:
    """The command gets a `solver`."""

    @click.option(
        "--solver",
        type=click.Choice(["sgd", "gd", "lbfgs", "exact"]),
        default="sgd",
        help="Online, as the pipeline learns; or a batch fit.",
    )
    @click.option(
        "--workers",
        type=click.IntRange(1, 1024),
        help="Merge as many workers would [default: 1]; of a batch fit, shards [default: cores].",
    )
    @click.option("--scheduler", metavar="ADDRESS", help="Sum on this Dask cluster.")
    @click.option("--intercept/--no-intercept", default=True, help="Of a batch fit.")
    @click.option(
        "--tolerance",
        type=click.FloatRange(1e-30, 0.1),
        default=1e-10,
        help="gd and lbfgs stop when a step would gain less than this share of the cost.",
    )
    @click.option(
        "--iterations", type=click.IntRange(1), default=1000, help="The most for gd and lbfgs."
    )
    @functools.wraps(command)
    def with_solver(solver: str, **values: Any) -> None:
        from streamgrad.training.solver import Solver

        chosen = Solver(solver, *(values.pop(name) for name in Solver._fields[1:]))
        if solver == "sgd" and (chosen.scheduler or not chosen.intercept):
            raise click.UsageError(
                "--scheduler and --no-intercept need --solver gd, lbfgs or exact."
            )
        command(solver=chosen, **values)

    return with_solver
