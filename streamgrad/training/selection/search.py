"""Searches for a better family, fields and crosses: one change at a time, each kept if it helps."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from streamgrad.config import Config, Features
from streamgrad.errors import ConfigError, StreamgradError
from streamgrad.events.stream import OnProgress
from streamgrad.jit import Array
from streamgrad.learners.families import FAMILIES
from streamgrad.training.selection.holdout import Fit, Holdout
from streamgrad.training.solver import Solver

MAX_FIELDS_TRIED = 200
_KINDS = ("numeric", "linear", "categorical", "text", "time")
_BY_FIELD = ("loose", "truth_values", "missing", "time_format")
_CROSSES_TRIED = 10
_STANDARD_ERRORS = 2.0
_SLIGHT = 0.001  # of the loss


def only(features: Features, names: Collection[str]) -> dict[str, Any]:
    """The keys of the table, with nothing that speaks of other fields."""
    table = asdict(features)
    for key in (*_KINDS, *_BY_FIELD):
        kept = [name for name in table[key] if name in names]
        table[key] = {n: table[key][n] for n in kept} if type(table[key]) is dict else tuple(kept)
    for key in ("crosses", "overlaps"):
        table[key] = tuple(both for both in table[key] if set(both) <= set(names))
    return table


def with_fields(config: Config, offered: Features, names: Collection[str]) -> Config:
    ours, theirs = asdict(config.features), only(offered, names)
    for key in (*_KINDS, *_BY_FIELD):
        ours[key] = theirs[key] | ours[key] if type(ours[key]) is dict else ours[key] + theirs[key]
    return replace(config, features=Features(**ours))


def unused_fields(config: Config, offered: Config) -> list[str]:
    """Those that `init` would take from the same data."""
    taken = {*config.used, *config.derived, *config.windows, *offered.derived}
    return [name for name in offered.features.fields if name not in taken][:MAX_FIELDS_TRIED]


def renamed(config: Config, name: str) -> Config:
    try:
        return replace(config, name=msgspec.convert(name, Config.__annotations__["name"]))
    except msgspec.ValidationError:
        raise ConfigError(f'"{name}" is no name: use letters, digits, ".", "_" and "-"') from None


def as_challenger(config: Config) -> Config:
    """It starts from nothing, since a model to start from may have learned the later rows."""
    fresh = replace(config, model=replace(config.model, start_from=None))
    return renamed(fresh, f"{config.name}-challenger")


class Search:
    def __init__(
        self, holdout: Holdout, config: Config, solver: Solver, on_progress: OnProgress | None
    ) -> None:
        self._holdout, self._solver, self._on_progress = holdout, solver, on_progress
        self.config, self._trials = config, list[dict[str, Any]]()
        self._fit = holdout.fit(config, solver, holdout.training)
        self._costs, self._weights = holdout.costs(self._fit, holdout.validation)
        self._first, self._first_loss = config, self._mean(self._costs)

    def run(self, searched: Collection[str], offered: Config | None) -> None:
        """`offered` has the fields that may be added."""
        steps = {
            "family": self._try_families,
            "fields": lambda: self._try_fields(offered),
            "crosses": self._try_crosses,
        }
        for name, step in steps.items():
            if name in searched or "all" in searched:
                step()

    def report(self) -> dict[str, Any]:
        holdout, test = self._holdout, None
        if holdout.test and self.config != self._first:
            fit = holdout.fit(self._first, self._solver, range(holdout.validation.stop))
            test = holdout.evaluate(fit, holdout.test)
        return {"loss_before": self._first_loss, "trials": self._trials, "test_before": test}

    def _try_families(self) -> None:
        for family in [name for name in FAMILIES if name != self.config.model.family]:
            self._try(f"family = {family}", self._of_family(family))

    def _try_fields(self, offered: Config | None) -> None:
        """Computed fields and their sources stay, since the windows would change with them."""
        config = self.config
        computed = {*config.derived, *config.windows}
        plain = [name for name in config.features.fields if name not in computed | self._sources()]
        for name in unused_fields(config, offered) if offered else ():
            self._try(f"add {name}", with_fields(self.config, (offered or config).features, [name]))
        for name in plain[:MAX_FIELDS_TRIED]:
            if len(fields := self.config.features.fields) > 1:
                table = only(self.config.features, {*self.config.used, *fields} - {name})
                if any(table[key] for key in _KINDS):
                    self._try(f"drop {name}", replace(self.config, features=Features(**table)))

    def _try_crosses(self) -> None:
        for pair in self._likely_pairs():
            features = self.config.features
            if set(pair) not in map(set, features.crosses):
                crossed = replace(features, crosses=(*features.crosses, pair))
                self._try(f"cross {' & '.join(pair)}", replace(self.config, features=crossed))

    def _sources(self) -> set[str]:
        spec = self._fit.spec
        return {*spec.computed.raw([*spec.derived, *spec.windows]), *spec.label.fields}

    def _likely_pairs(self) -> Iterator[tuple[str, ...]]:
        """All, if they are few; or else those that a network finds."""
        features = self.config.features
        fields = (*features.categorical, *features.numeric)
        if len(pairs := list(combinations(fields, 2))) > _CROSSES_TRIED:
            fit: Fit = self._holdout.fit(
                self._of_family("network"), Solver(), self._holdout.training
            )
            found = (model := fit.model()).family.pairs(model.tuning)
            pairs = [
                (first, second) for first, second, _ in found if {first, second} <= set(fields)
            ]
        yield from pairs[:_CROSSES_TRIED]

    def _of_family(self, family: str) -> Config:
        return replace(self.config, model=replace(self.config.model, family=family))

    def _try(self, change: str, config: Config) -> None:
        holdout, trial = self._holdout, {"change": change, "is_kept": False}
        try:
            self._solver.check(config.model)
            fit = holdout.fit(config, self._solver, holdout.training)
        except StreamgradError as error:
            self._trials.append(trial | {"validation_loss": None, "failure": str(error)})
            return
        costs, _ = holdout.costs(fit, holdout.validation)
        trial["is_kept"] = self._is_clearly_lower(costs)
        self._trials.append(trial | {"validation_loss": self._mean(costs), "failure": None})
        if trial["is_kept"]:
            self.config, self._fit, self._costs = config, fit, costs
        if self._on_progress:
            self._on_progress(len(holdout.training), None)

    def _mean(self, costs: Array) -> float | None:
        weights = self._weights[is_scored := np.isfinite(costs)]
        return float(weights @ costs[is_scored] / weights.sum()) if weights.sum() else None

    def _is_clearly_lower(self, costs: Array) -> bool:
        """A change under which more rows are rejected is no gain."""
        is_scored = np.isfinite(self._costs)
        weights, base = self._weights[is_scored], self._costs[is_scored]
        gains = weights * (base - costs[is_scored])
        bar = max(_STANDARD_ERRORS * gains.std() * np.sqrt(len(gains)), _SLIGHT * weights @ base)
        return bool(gains.sum() > bar)
