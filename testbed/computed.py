"""Computed fields as plain values, and configs that have them."""

import math

import msgspec
import numpy as np

from streamgrad.config import Config
from streamgrad.events.values.columns import numbers_in
from streamgrad.features.computed.table import CLOCK
from streamgrad.features.spec import Spec
from testbed.learning import slices_of


def computing(derived=None, windows=None, label=None, model=None, **features):
    """Unless `features` are listed, every computed field is one."""
    derived, windows = derived or {}, windows or {}
    names = [name for name in (*derived, *windows) if name != "y"]
    features = features if "numeric" in features else features | {"numeric": names}
    tables = {"label": {"field": "y"} | ({"time": "at"} if windows else {}) | (label or {})}
    tables |= {"derived": derived, "windows": windows, "features": features}
    return msgspec.convert(
        tables | {"model": {"bits": 12, "window_keys": 20_000} | (model or {})}, Config
    )


def columns_of(spec, all_cells):
    """Each computed field's values, with NaN for a missing one."""
    all_cells, readings = list(all_cells), spec.readings()
    return {
        name: np.concatenate([numbers_in(readings, c, spec.fields.index(name)) for c in all_cells])
        for name in (*spec.derived, *spec.windows)
    }


def computed_values(config, events, events_a_slice=1000):
    spec = Spec.of(config)
    return columns_of(spec, (part.cells for part in slices_of(spec, events, events_a_slice)))


def window_totals(table, lanes, time):
    """By key: the sum of what its row holds at that time."""
    rows = table[CLOCK + 1 :][table["key"][CLOCK + 1 :] != 0]
    assert len(set(rows["key"])) == len(rows), "a key has two rows"
    rates = lanes["rates"][rows["key"] & 0xFF]
    totals = (rows["sums"] * math.e ** (-rates * (time - rows["time"])[:, None])).sum(axis=1)
    return dict(zip(rows["key"].tolist(), totals.tolist(), strict=True))
