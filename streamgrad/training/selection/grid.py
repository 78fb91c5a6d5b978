"""The settings that `tune` tries, and the config that it writes."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamgrad.config import Config, Learning
from streamgrad.config.source import is_inline_schema
from streamgrad.errors import ConfigError, near_match

MAX_CANDIDATES = 1000
Grid = dict[str, list[Any]]

_FIXED = ("loss", "quantile", "start_from")
_TUNABLE = [key for key in Learning.__struct_fields__ if key not in _FIXED]
_READ_BY = {"gd": ("l2", "rate", "bits", "scaling")} | dict.fromkeys(
    ("lbfgs", "exact"), ("l2", "bits", "scaling")
)
_WHOLE = ("bits", "batch_size")


def parse_grid(axes: Sequence[str], solver: str) -> Grid:
    """Each axis is KEY=A,B,... or KEY=log:FIRST:LAST:COUNT or KEY=linear:FIRST:LAST:COUNT.

    >>> parse_grid(["l2=log:1e-3:1:4", "batch_size=linear:1:9:3", "merge=mean"], "sgd")
    {'l2': [0.001, 0.01, 0.1, 1.0], 'batch_size': [1, 5, 9], 'merge': ['mean']}
    """
    grid: Grid = {}
    for axis in axes or ["rate=log:0.01:1:5" if solver == "sgd" else "l2=log:1e-7:1:8"]:
        key, _, values = axis.partition("=")
        key, known = key.strip().removeprefix("model."), _READ_BY.get(solver, _TUNABLE)
        if key not in known:
            hint = near_match(key, known) or f"; use {', '.join(known)}"
            raise ConfigError(f'--grid: --solver {solver} has no key "{key}" to tune{hint}')
        if key in grid:
            raise ConfigError(f"--grid names {key} twice; list its values in one")
        grid[key] = list(dict.fromkeys(_values(key, values.strip())))
    if (count := math.prod(map(len, grid.values()))) > MAX_CANDIDATES:
        raise ConfigError(f"the grid has {count:,} points; the most is {MAX_CANDIDATES:,}")
    return grid


def _values(key: str, text: str) -> list[Any]:
    scale, *ends = text.split(":")
    if not ends:
        return [_literal(value.strip()) for value in text.split(",")]
    try:
        first, last, count = float(ends[0]), float(ends[1]), int(*ends[2:3])
        space = {"log": np.geomspace, "linear": np.linspace}[scale]
        is_sound = math.isfinite(first + last) and (scale != "log" or min(first, last) > 0)
        if not (is_sound and len(ends) == 3 and 1 <= count <= MAX_CANDIDATES):
            raise ValueError
    except (ValueError, LookupError):
        raise ConfigError(
            f"--grid {key}={text}: write log:FIRST:LAST:COUNT with both ends above 0, or "
            f"linear:FIRST:LAST:COUNT, with a count from 1 to {MAX_CANDIDATES:,}"
        ) from None
    points = space(first, last, count).tolist()  # type: ignore[operator]
    return [round(point) if key in _WHOLE else float(f"{point:.6g}") for point in points]


def _literal(text: str) -> Any:
    for read in (int, float, {"true": True, "false": False}.__getitem__):
        try:
            return read(text)
        except (ValueError, KeyError):
            continue
    return text


def candidates(config: Config, grid: Grid) -> list[tuple[dict[str, Any], Config]]:
    """Each point of the grid, with the config that has it."""
    found = []
    for values in itertools.product(*grid.values()):
        settings = dict(zip(grid, values, strict=True))
        try:
            learning = msgspec.convert(msgspec.structs.asdict(config.model) | settings, Learning)
        except msgspec.ValidationError as error:
            cause = str(error).replace("`$.", "`")
            raise ConfigError(f"--grid: {describe(settings)} is not valid: {cause}") from None
        found.append((settings, replace(config, model=learning)))
    return found


def describe(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key} = {spelled(value)}" for key, value in settings.items())


def spelled(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()


def config_toml(config: Config, folder: Path, tuned: Sequence[str]) -> bytes:
    """The config as a file in `folder` would hold it, without the keys left at their default."""
    tables = _changed(config)
    tables.setdefault("model", {}).update({key: getattr(config.model, key) for key in tuned})
    for table, key in (("source", "schema"), ("model", "start_from")):
        path = tables.get(table, {}).get(key)
        if path and not is_inline_schema(path):
            tables[table][key] = os.path.relpath(path, folder)
    return msgspec.toml.encode(tables)


def _changed(section: msgspec.Struct) -> dict[str, Any]:
    changed = {}
    for field in msgspec.structs.fields(section):
        value = getattr(section, field.name)
        if value != field.default and value != {}:
            is_table = isinstance(value, msgspec.Struct)
            changed[field.encode_name] = _changed(value) if is_table else value
    return changed
