"""What a model has learned, by name and in the data's own units."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.errors import DataError
from streamgrad.events.paths import FieldTree
from streamgrad.events.stream import EventSlice
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import SPREAD
from streamgrad.learners.losses.link import SQUARED, Link
from streamgrad.learners.scoring import as_answers, predict, score
from streamgrad.model.state import ModelState
from streamgrad.serving.shares import shares_of

_SPREADS_SHOWN = (-2, -1, 1, 2)


def describe_model(model: ModelState, top: int) -> dict[str, Any]:
    """Weights are those of the linear model. Of many classes, they are for the first."""
    spec, scaling, values = model.spec, model.scaling, model.feature_weights
    link, unit = model.link, model.loss.total_size(model.link)
    intercept, weights = link.centre + unit * float(values[0] + link.priors[:1].sum()), {}
    for row, name in enumerate(spec.features.linear):
        centre, spread = scaling[row].tolist()
        weights[name] = unit * float(values[1 + row]) / spread if spread else 0.0
        intercept -= weights[name] * centre
    for index in sorted(model.names, key=lambda index: -abs(values[index]))[:top]:
        weights.setdefault(model.names[index], unit * float(values[index]))
    used, size = model.parameters.count_used(), model.parameters.rows
    return {
        "loss": spec.loss,
        "unit": model.loss.total_unit,
        "label": spec.label.field,
        "learned": model.head.total("learned"),
        "version": model.head.version,
        "intercept": intercept,
        "weights": weights,
        "curves": _curves(model, unit),
        "family": spec.family,
        "classes": model.classes,
        "network_share": model.family.network_share(model.tuning),
        "pairs": [
            {"fields": names, "strength": strength}
            for *names, strength in model.family.pairs(model.tuning)[:top]
        ],
        "table": {"used": used, "size": size, "fill": used / size},
    }


def _curves(model: ModelState, unit: float) -> dict[str, list[list[float]]]:
    """For each numeric field, (value, effect against the field's centre) at a few values."""
    featurizer, scaling, curves = Featurizer(model.spec), model.scaling, {}
    decoder, unlinked = (
        JsonDecoder(FieldTree(model.spec.fields)),
        Link(SQUARED, np.zeros(1), 0.0, unit),
    )
    for row, name in enumerate(model.spec.numbers):
        if name in model.spec.features.numeric and scaling[row, SPREAD]:
            points = (
                scaling[row] @ np.array([[1, step] for step in (0, *_SPREADS_SHOWN)]).T
            ).tolist()
            cells = decoder.decode(encode_json({name: point} for point in points))
            rows = featurizer.rows(cells, scaling, 0, len(points), labelled=False)
            sums = score(model.predictor, unlinked, rows)[0]
            curves[name] = sorted(map(list, zip(points, (sums - sums[0]).tolist(), strict=True)))
    return curves


def explain_row(model: ModelState, slices: Iterator[EventSlice], row: int) -> dict[str, Any]:
    """The prediction for one row, counted from 1, and each feature's share of it."""
    passed, featurizer = 0, Featurizer(model.spec)
    for events in slices:
        if row - passed <= len(events.rows):
            alone = events.part(row - passed - 1, row - passed)
            rows = featurizer.rows(alone.cells, model.scaling, 0, 1, labelled=False)
            if rows.status[0]:
                raise DataError(f"{alone.place(0)}: {featurizer.explain_event(alone, rows, 0)}")
            [prediction] = as_answers(predict(model.predictor, model.link, rows), model.classes)
            return {
                "prediction": prediction,
                "shares": shares_of(model, featurizer, alone.cells, rows),
            }
        passed += len(events.rows)
    raise DataError(f"there is no row {row:,}: the data has {passed:,}")
