"""Turns the keys under [features] that say how values are spelled into readings."""

from collections.abc import Sequence

import numpy as np

from streamgrad.config import Features
from streamgrad.events.values.categories import category_of
from streamgrad.events.values.quantities import quantity_of
from streamgrad.events.values.readings import Readings, usual_readings
from streamgrad.events.values.times import MICROS_A_DAY, ORDERS

_MICROS_A_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_MICROS_A_UNIT |= {"days": MICROS_A_DAY, "spreadsheet": MICROS_A_DAY}
_SPREADSHEET_DAYS_TO_1970 = 25_569


def readings_of(
    fields: Sequence[str],
    features: Features,
    as_stored: bool = False,
    also_loose: Sequence[str] = (),
) -> Readings:
    loose = {*features.loose, *also_loose}
    readings = usual_readings(len(fields), bool(loose))
    rules = readings.rules
    rules["as_stored"] = as_stored
    rules["lowered"] = [-(name in loose) for name in fields]
    rules["has_truths"] = [name in features.truth_values for name in fields]
    rules["has_own_words"] = [name in features.missing for name in fields]
    markers: list[int] = []
    for field, name in enumerate(fields):
        if time_format := features.time_format.get(name):
            rules[field]["order"] = ORDERS.get(time_format, 0)
            rules[field]["micros_a_unit"] = _MICROS_A_UNIT.get(time_format, 0)
            rules[field]["days_to_1970"] = _SPREADSHEET_DAYS_TO_1970 * (
                time_format == "spreadsheet"
            )
        if values := features.missing.get(name):
            own = list(filter(None, (category_of(readings, field, value) for value in values)))
            rules[field]["first_marker"] = len(markers)
            rules[field]["stop_marker"] = len(markers := markers + own)
            rules[field]["has_number_marker"] = any(map(_is_quantity, map(str, values)))
    return readings._replace(markers=np.array(markers, np.int64))


def _is_quantity(text: str) -> bool:
    return isinstance(quantity_of(text), int | float) or text[:1].isdigit()
