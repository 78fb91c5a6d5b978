"""Lays windows out in *lanes*: the windows of one key that share a row of the table."""

from typing import Any, NamedTuple

import numpy as np

from streamgrad.config.join import WINDOWS_FIELD
from streamgrad.config.windows import MAX_KEY_FIELDS
from streamgrad.events.paths import NO_FIELD
from streamgrad.features.spec import Spec
from streamgrad.jit import Array

SUMS = 8  # in a row

# Sum i adds up `fields[i]`, or else counts the events that have that field, or all events.
# A lane of outcomes has one sum and its count, and then the same for each epoch that is pending.
LANE = np.dtype(
    [
        ("rates", "f8", (SUMS,)),  # of decay, by the second
        ("fields", "i4", (SUMS,)),
        ("adds_values", "u1", (SUMS,)),
        ("keys", "i4", (MAX_KEY_FIELDS,)),
        *((name, "i4") for name in ("key_count", "sum_count", "first_window", "stop_window")),
        ("has_outcomes", "?"),
    ],
    align=True,
)
TOTAL, MEAN, SINCE_LAST = range(3)
# `at` is its sum; for a mean, the count follows. `number` is its place among the spec's windows.
WINDOW = np.dtype(
    [
        ("reach", "f8"),
        *((name, "i4") for name in ("kind", "at", "field", "logged_field", "number")),
    ],
    align=True,
)
_REACH_OF_SINCE_S = 60.0  # an event that is further behind its key's last one knows nothing


class Lanes(NamedTuple):
    lanes: Array
    windows: Array


def lanes_of(spec: Spec) -> Lanes:
    outcomes = spec.computed.outcome_fields(spec.label, spec.features)
    groups: dict[tuple[object, ...], list[str]] = {}
    for name, window in spec.windows.items():
        groups.setdefault((window.keys, window.of in outcomes and name), []).append(name)
    most = SUMS // 2  # windows in a lane
    chunks = [
        names[at : at + most] for names in groups.values() for at in range(0, len(names), most)
    ]
    lanes = np.zeros(len(chunks), LANE)
    windows: list[tuple[float, ...]] = []
    for lane, names in zip(lanes, chunks, strict=True):
        keys, lane["first_window"] = spec.windows[names[0]].keys, len(windows)
        lane["keys"][: len(keys)], lane["key_count"] = list(map(spec.fields.index, keys)), len(keys)
        lane["has_outcomes"] = spec.windows[names[0]].of in outcomes
        windows += [_placed(spec, lane, name) for name in names]
        lane["stop_window"] = len(windows)
    return Lanes(lanes, np.array(windows, WINDOW))


def _placed(spec: Spec, lane: Any, name: str) -> tuple[float, ...]:
    """Give a window its sums in the lane."""
    window, at = spec.windows[name], int(lane["sum_count"])
    kind = SINCE_LAST if window.since_last else TOTAL if window.mean is None else MEAN
    if kind != SINCE_LAST:
        size = SUMS if lane["has_outcomes"] else 1 + (kind == MEAN)
        lane["rates"][at : at + size], lane["sum_count"] = 1 / window.seconds, at + size
        lane["fields"][at : at + size] = spec.fields.index(window.of) if window.of else NO_FIELD
        lane["adds_values"][at] = window.of is not None
    logged = spec.fields.index(f"{WINDOWS_FIELD}.{spec.logged_windows[name]}")
    place = spec.fields.index(name), logged, list(spec.windows).index(name)
    return window.seconds or _REACH_OF_SINCE_S, kind, at, *place
