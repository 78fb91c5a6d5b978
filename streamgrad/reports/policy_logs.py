"""Puts a model's choice beside each logged one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import JSON_ENCODER, encode_json
from streamgrad.config.join import OPTIONS_FIELD, OWN_FIELDS, PROBABILITY_FIELD, WINDOWS_FIELD
from streamgrad.errors import DataError, near_match
from streamgrad.events.reasons import OK
from streamgrad.events.values.quantities import quantity_of
from streamgrad.features.featurize import Featurizer
from streamgrad.features.stages import Stages
from streamgrad.jit import Array
from streamgrad.model.state import ModelState
from streamgrad.reports.policy import Logged
from streamgrad.serving.prices import prices_between
from streamgrad.serving.scorer import MAX_EVENTS, Scorer

Event = dict[str, Any]
Batches = Iterable[tuple[Callable[[int], str], Sequence[Event | None]]]  # with each row's place


class _Choice(NamedTuple):
    options: Sequence[bytes]
    chosen: int
    own_fields: Iterable[str]  # of the example, that the options give
    margins: Array | None = None  # of each option, for a label of 1


def actions_in(batches: Batches, field: str) -> dict[str, Any]:
    """Every value that the field has."""
    found: dict[str, Any] = {}
    for place, events in batches:
        for row, event in enumerate(events):
            if event is not None:
                found.setdefault(str(value := _required(event, field, place(row))), value)
        if len(found) > MAX_EVENTS:
            raise DataError(f'"{field}" has over {MAX_EVENTS:,} values to choose from')
    return dict(sorted(found.items()))


class PolicyReader:
    """Of a server's logs. With an `action`, of any rows in which all its values were options."""

    def __init__(
        self,
        model: ModelState,
        probability: str | None,
        action: str | None,
        actions: dict[str, Any],
    ) -> None:
        if model.spec.has_classes:
            raise DataError("the model predicts classes, so it makes no choices")
        if action and action not in model.spec.inputs:
            hint = near_match(action, model.spec.inputs)
            raise DataError(f'the model does not read "{action}", so it cannot choose one{hint}')
        self._model, self._featurizer = model, Featurizer(model.spec)
        self._scorer, self._decoder = Scorer(self._featurizer), JsonDecoder(model.spec.tree())
        self._scorer.use(model)
        self._stages = Stages(model.spec, labelled=True)
        self._probability, self._action = probability or PROBABILITY_FIELD, action
        self._places = {text: at for at, text in enumerate(actions)}
        self._options = [JSON_ENCODER.encode({action: value}) for value in actions.values()]

    def read(self, batches: Batches) -> Iterator[Logged]:
        for place, events in batches:
            rows = [
                row for row, e in enumerate(events) if e and (self._action or e.get(OPTIONS_FIELD))
            ]
            kept: list[Any] = [events[row] for row in rows]
            for row, event, (label, weight) in zip(rows, kept, self._labels(kept), strict=True):
                if label == label:
                    try:
                        yield self._beside(event, label, weight, place(row))
                    except (KeyError, IndexError, TypeError, AttributeError):
                        raise DataError(
                            f"{place(row)}: {OPTIONS_FIELD} is not as a server logs it"
                        ) from None

    def _labels(self, events: list[Event]) -> Iterator[tuple[float, float]]:
        cells = self._stages.apply(self._decoder.decode(encode_json(events)))
        for rows in self._featurizer.all_rows(cells, self._model.scaling, labelled=True):
            labels = np.where(rows.status == OK, rows.labels, np.nan)
            yield from zip(labels.tolist(), rows.weights.tolist(), strict=True)

    def _beside(self, event: Event, label: float, weight: float, place: str) -> Logged:
        given = _required(event, self._probability, place)
        chance = quantity_of(given) if isinstance(given, str) else given
        if not (isinstance(chance, int | float) and 0 < chance <= 1):
            raise DataError(f'{place}: "{self._probability}" is not a probability above 0')
        options, chosen, own_fields, margins = self._choice(event)
        dropped = {*own_fields, *OWN_FIELDS, self._model.spec.label.field} - {WINDOWS_FIELD}
        if margins is None:  # each candidate had windows of its own
            dropped.add(WINDOWS_FIELD)
        context = JSON_ENCODER.encode({k: v for k, v in event.items() if k not in dropped})
        values = self._scorer.many(options, context) * (1 if margins is None else margins)
        reward, best = label * (1 if margins is None else margins[chosen]), int(values.argmax())
        return Logged(reward, chance, best == chosen, values[best], weight)

    def _choice(self, event: Event) -> _Choice:
        if self._action:
            return _Choice(self._options, self._places[str(event[self._action])], [self._action])
        logged = event[OPTIONS_FIELD]
        if candidates := logged.get("candidates"):
            return _Choice(encode_json(candidates), logged["chosen"], candidates[logged["chosen"]])
        prices = prices_between(*(logged[key] for key in ("field", "min", "max", "step")))
        return _Choice(
            prices.events, logged["chosen"], [logged["field"]], prices.values - logged["cost"]
        )


def _required(event: Event, field: str, place: str) -> Any:
    if event.get(field) is None:
        raise DataError(f'{place} has no "{field}"{near_match(field, list(event))}')
    return event[field]
