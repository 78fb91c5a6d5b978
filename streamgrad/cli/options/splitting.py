"""How `tune` and `curve` split their rows."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

from streamgrad.cli.display.output import progress
from streamgrad.cli.options.common import Callback
from streamgrad.cli.options.training_input import TrainingInput

if TYPE_CHECKING:
    from streamgrad.training.selection.holdout import Holdout, Splitting


def splitting_options(command: Callback) -> Callback:
    """The command gets a `splitting`."""

    @click.option(
        "--split",
        type=click.Choice(["random", "time"]),
        help="By time, the latest rows test and those before them validate.  "
        "[default: random, but for --search]",
    )
    @click.option("--time-field", metavar="FIELD", help="Split by this, not by the rows' order.")
    @click.option("--validation", type=float, default=0.2, help="Its share of the rows.")
    @click.option("--test", type=float, default=0.2, help="Its share of the rows.")
    @click.option("--seed", type=click.IntRange(0), default=0, help="Of the random split.")
    @functools.wraps(command)
    def with_splitting(
        split: str | None,
        time_field: str | None,
        validation: float,
        test: float,
        seed: int,
        **values: Any,
    ) -> None:
        from streamgrad.training.selection.holdout import Splitting

        if not (validation > 0 and test >= 0 and validation + test < 1):
            raise click.UsageError("--validation and --test are shares that must leave some rows.")
        if values.get("searched") and split != "random":
            split, time_field = "time", time_field or values["source"].config.label.time
        if time_field and split == "random":
            raise click.UsageError("--time-field needs --split time.")
        command(splitting=Splitting(validation, test, split == "time", time_field, seed), **values)

    return with_splitting


@contextmanager
def read_holdout(source: TrainingInput, splitting: Splitting) -> Iterator[Holdout]:
    from streamgrad.training.selection.holdout import open_holdout

    with ExitStack() as stack:
        with progress("Reading") as advance:
            stream = source.stream(advance)
            holdout = stack.enter_context(open_holdout(source.config, stream, splitting))
        yield holdout
