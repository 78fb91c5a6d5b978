"""What a model has learned, by name and in the data's own units."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamgrad.api import Model
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.errors import DataError
from streamgrad.events.spool import select
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import SPREAD
from streamgrad.files.file_stream import FileCells
from streamgrad.learners.losses import Link, score
from streamgrad.model.state import ModelState

_SPREADS_SHOWN = (-2, -1, 1, 2)


def describe_model(model: ModelState, top: int) -> dict[str, Any]:
    """Weights count in the label's units, or in log-odds for logistic loss."""
    spec, scaling, values = model.spec, model.scaling, model.values
    link = Link.of(spec, scaling)
    intercept, weights = link.centre + link.spread * float(values[0]), {}
    for row, name in enumerate(spec.features.linear):
        centre, spread = scaling[row].tolist()
        weights[name] = link.spread * float(values[1 + row]) / spread if spread else 0.0
        intercept -= weights[name] * centre
    for index in sorted(model.names, key=lambda index: -abs(values[index]))[:top]:
        weights.setdefault(model.names[index], link.spread * float(values[index]))
    used = model.weights.count_used()
    return {
        "loss": spec.loss,
        "label": spec.label.field,
        "learned": model.head.total("learned"),
        "version": model.head.version,
        "intercept": intercept,
        "weights": weights,
        "curves": _curves(model, link),
        "table": {"used": used, "size": len(model.weights), "fill": used / len(model.weights)},
    }


def _curves(model: ModelState, link: Link) -> dict[str, list[list[float]]]:
    """For each numeric field, (value, effect against the field's centre) at a few values."""
    featurizer, scaling, curves = Featurizer(model.spec), model.scaling, {}
    decoder, unlinked = JsonDecoder(featurizer.tree), Link(False, 0.0, link.spread)
    for row, name in enumerate(model.spec.numbers):
        if name in model.spec.features.numeric and scaling[row, SPREAD]:
            points = (
                scaling[row] @ np.array([[1, step] for step in (0, *_SPREADS_SHOWN)]).T
            ).tolist()
            cells = decoder.decode(encode_json({name: point} for point in points))
            rows = featurizer.rows(cells, scaling, 0, len(points), labelled=False)
            sums = score(model.values, unlinked, rows)[0]
            curves[name] = sorted(map(list, zip(points, (sums - sums[0]).tolist(), strict=True)))
    return curves


def explain_row(model: Model, pieces: Iterator[FileCells], row: int) -> dict[str, Any]:
    """The prediction for one row, counted from 1, and each feature's share of it."""
    passed = 0
    for piece in pieces:
        if row - passed <= len(piece.cells.status):
            alone = select(piece.cells, np.array([row - passed - 1]))
            rows, predictions = next(model.score_cells(alone))
            if rows.status[0]:
                cause = model.featurizer.explain_status(rows, 0)
                raise DataError(f"{piece.place(row - passed - 1)}: {cause}")
            return {"prediction": float(predictions[0]), "shares": model.explain_cells(alone, 0)}
        passed += len(piece.cells.status)
    raise DataError(f"there is no row {row:,}: the data has {passed:,}")
