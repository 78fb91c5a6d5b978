"""The classifier and the regressor."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from streamgrad.autoconfig.known_labels import KnownLabel
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config.model import LABEL_KINDS, usual_loss
from streamgrad.estimators.base import Estimator
from streamgrad.estimators.ecosystem import Classifying, Regressing, tell_river
from streamgrad.estimators.inputs import BadInput
from streamgrad.events.reasons import MAX_CLASSES, OK
from streamgrad.features.featurize import Featurizer
from streamgrad.jit import Array
from streamgrad.model.state import ModelState


class Classifier(Classifying, Estimator):  # type: ignore[misc, valid-type]
    """Predicts one of two or more classes."""

    _kinds = ("binary", "classes")

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn on, in the rows' order. `classes` are needed if the first rows lack some."""
        return self._partial_fit(X, y, sample_weight, classes)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._by_class(self._predictions(X))

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]  # type: ignore[no-any-return]

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Any, float]:
        """Empty before it has learned anything."""
        if (said := self._predict_one(x)) is None:
            return {}
        chances = [*said.values(), 0.0] if isinstance(said, dict) else [1 - said, said, 0.0]
        return {name: chances[at] for name, at in zip(self._names, self._places(), strict=True)}

    def predict_one(self, x: Mapping[str, Any]) -> Any:
        chances = self.predict_proba_one(x)
        return max(chances, key=chances.__getitem__, default=None)

    def _known(self, labels: Array, classes: Any) -> KnownLabel:
        if labels.dtype.kind == "f" and (labels % 1).any():
            raise BadInput("Unknown label type: y is continuous, which takes a Regressor")
        self._set_classes(np.unique(labels if classes is None else np.append(labels, classes)))
        if not 1 < len(self._names) <= MAX_CLASSES:
            raise BadInput(f"y has {len(self._names)} class(es), and needs 2 to {MAX_CLASSES}")
        is_binary = len(self._names) == 2 and self.loss != usual_loss("classes")
        return KnownLabel("binary" if is_binary else "classes", tuple(self._names))

    def _set_classes(self, classes: Array) -> None:
        self.classes_, self._names = classes, classes.tolist()
        self._known_places: dict[bytes | None, list[int]] = {}  # for one scaling

    def _is_new_class(self, label: Any) -> bool:
        return label not in self._names

    def _note_class(self, label: Any) -> None:
        if self._is_new_class(label):
            if LABEL_KINDS[self.config_.model.loss] == "binary":
                raise BadInput(f'{label!r} is a third class; to allow more, set loss="multiclass"')
            self._set_classes(np.unique(np.append(self.classes_, label)))

    def _by_class(self, said: Array) -> Array:
        chances = np.column_stack([1 - said, said]) if said.ndim == 1 else said
        return np.pad(chances, ((0, 0), (0, 1)))[:, self._places()]

    def _places(self) -> list[int]:
        """Of `classes_` among the model's outputs; -1 for one that it has not met."""
        assert self._model
        state = self._model.state
        if (scaling := state.head.scaling) not in self._known_places:
            self._known_places.clear()
            self._known_places[scaling] = _outputs_of(state, self._names)
        return self._known_places[scaling]


def _outputs_of(state: ModelState, classes: list[Any]) -> list[int]:
    """By reading each as a label, since the model may spell it another way."""
    spec, label = state.spec, state.spec.label
    named = {name: 1 for name in (label.weight, label.exposure) if name}
    cells = JsonDecoder(spec.tree()).decode(encode_json(named | {label.field: c} for c in classes))
    if label.rule:
        raise BadInput("a Classifier predicts the values of y, so drop label.positive_if")
    rows = Featurizer(spec).rows(cells, state.scaling, 0, len(classes), labelled=True)
    outputs = len(state.classes or (0, 1))
    places = np.where((rows.status == OK) & (rows.labels < outputs), rows.labels, -1).astype(int)
    if len(set(places[places >= 0])) < (places >= 0).sum():
        raise BadInput("some classes differ only in their spelling, such as by case; rename them")
    return places.tolist()  # type: ignore[no-any-return]


class Regressor(Regressing, Estimator):  # type: ignore[misc, valid-type]
    """Predicts a quantity, a count or a quantile."""

    _kinds = ("quantity", "count")

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn on, in the rows' order."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        return self._predictions(X)

    def predict_one(self, x: Mapping[str, Any]) -> float:
        """0 before it has learned anything."""
        return self._predict_one(x) or 0.0

    def _known(self, labels: Array, classes: Any) -> KnownLabel:
        return KnownLabel("quantity")


tell_river(Classifier, Regressor)
