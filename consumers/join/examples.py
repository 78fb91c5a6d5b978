"""Turns a decision and its outcomes into labelled examples. An event's own bytes are kept."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from streamgrad.config import Config, Join, LabelValue
from streamgrad.config.join import LOGGED_FIELD, OPTIONS_FIELD, POSITION_FIELD, PROBABILITY_FIELD
from streamgrad.config.model import LABEL_KINDS
from streamgrad.consumers.join.early import Stage
from streamgrad.consumers.join.outcomes import NOT_JSON, Outcome, field_of, item_hash, parsed
from streamgrad.errors import ConfigError
from streamgrad.events.values.categories import category_of
from streamgrad.events.values.readings import usual_readings

MAX_DECISION_BYTES = 990_000  # so that an example, with its label, fits in a message
_CLOSING_BRACE = ord("}")
_LOGGED_KEY, _PROBABILITY_KEY, _OPTIONS_KEY = (
    b',"%b":' % name.encode() for name in (LOGGED_FIELD, PROBABILITY_FIELD, OPTIONS_FIELD)
)
_encode = msgspec.json.Encoder().encode


class _Decision(msgspec.Struct, gc=False):
    events: list[msgspec.Raw] | None = None
    predictions: Any = None
    probabilities: Any = None
    options: msgspec.Raw = msgspec.Raw()


_decode_decision = msgspec.json.Decoder(_Decision).decode


def require_join(config: Config) -> Join:
    """The [join] table, once it is known to agree with the others."""
    join, source = config.join, config.require_source()
    if join is None:
        raise ConfigError("the config has no [join]; add one with window_s = SECONDS")
    if source.format != "json":
        raise ConfigError('the join writes JSON examples; set source.format = "json"')
    if len({*config.names.loop_topics, *source.topics}) < 2 + len(source.topics):
        raise ConfigError("join.decisions, join.outcomes and source.topic must all differ")
    if join.negatives_kept < 1 and not config.label.weight:
        raise ConfigError('join.negatives_kept needs a field for weights: label.weight = "weight"')
    if config.label.positive_if or config.label.field in config.derived:
        raise ConfigError(
            "the join writes labels of its own; drop label.positive_if, or the derived label"
        )
    named = config.label.positive
    category = partial(category_of, usual_readings(1), 0)
    positives = map(category, named if isinstance(named, tuple) else [named])
    if config.label.negative == () and category(0) in positives:
        raise ConfigError("the join labels negatives 0, as label.positive is; set label.negative")
    if LABEL_KINDS[config.model.loss] == "classes":
        raise ConfigError(
            "the join's labels are whether an outcome came, or its value; not classes"
        )
    if len(join.waits_ms) > 1 and config.model.quantile:
        raise ConfigError(
            "a quantile cannot be learned from early outcomes; set join.early = false"
        )
    if config.label.negatives_kept < 1:
        raise ConfigError("with a [join], use join.negatives_kept in place of label.negatives_kept")
    return join


class Labeller:
    """Of one stage. Where there is only one, each event gives one example."""

    def __init__(self, config: Config, counts: Counter[str], stage: Stage | None = None) -> None:
        join, self._label = require_join(config), config.label
        self._item, self._negatives_kept = join.item, join.negatives_kept
        self._counts, self._stage = counts, stage
        self._kind = LABEL_KINDS[config.model.loss]
        self._is_late = stage is not None and stage.number > 0
        # Each result of a page is scored as if it came first, which only the first did.
        self._most_logged = 1 if POSITION_FIELD in config.used else None
        self._positive = self._ending(_first(self._label.positive, 1), 1)
        self._negative = self._ending(_first(self._label.negative, 0), 1 / join.negatives_kept)

    def examples(
        self, key: bytes, time_ms: int, record: bytes, outcomes: Sequence[Outcome]
    ) -> list[bytes] | str:
        """Or else why the decision is left out."""
        if self._stage and self._is_late and not outcomes:
            self._stage.note(time_ms, (), 0)
            return []
        try:
            decision = _decode_decision(record)
        except NOT_JSON:
            return "unreadable"
        events = [record.rstrip()] if decision.events is None else list(map(bytes, decision.events))
        if any(event[-1] != _CLOSING_BRACE for event in events):
            return "unreadable"
        if (values := self._values(time_ms, events, outcomes)) is None:
            return "unclear"
        is_ours = decision.events is not None
        predictions = _floats(decision.predictions, is_ours)[: self._most_logged]
        chances, examples = _floats(decision.probabilities, is_ours), []
        for number, event in enumerate(events):
            prediction = predictions[number] if number < len(predictions) else None
            if number in values:
                is_plain = self._kind == "binary"
                ending = self._positive if is_plain else self._ending(values[number], 1)
                share = self._stage.positive_share if self._stage else 1.0
            else:
                ending, share = self._negative, self._negatives_kept
                share *= self._stage.negative_share(prediction, len(events)) if self._stage else 1
            # By a hash, so that doing the work again keeps the same ones.
            copies = 1 if share == 1 else int(share + xxh3_64_intdigest(key, number) / 2**64)
            if not copies:
                continue
            if prediction is not None:
                ending = _LOGGED_KEY + _encode(prediction) + ending
            if number < len(chances):
                ending = _PROBABILITY_KEY + _encode(chances[number]) + ending
            if number == 0 and is_ours and len(decision.options):
                ending = _OPTIONS_KEY + bytes(decision.options) + ending
            opened = event[:-1].rstrip()
            examples += [opened + (ending[1:] if opened[-1:] == b"{" else ending)] * copies
            if number in values:
                self._counts["positive"] += copies
        return examples

    def _ending(self, label: LabelValue, weight: float) -> bytes:
        weighted = {self._label.weight: weight} if self._label.weight else {}
        return b"," + _encode({self._label.field: label} | weighted)[1:]

    def _values(
        self, time_ms: int, events: list[bytes], outcomes: Sequence[Outcome]
    ) -> dict[int, float] | None:
        """By event, what this stage has to tell of it. None if an outcome does not say which."""
        named = []
        if outcomes:
            items = (
                [item_hash(field_of(parsed(e), self._item)) for e in events] if self._item else []
            )
            named = [_named(outcome, len(events), items) for outcome in outcomes]
        if unclear := named.count(None):
            self._counts["unclear outcomes"] += unclear
            return None
        values = self._by_then(outcomes, named, math.inf) if outcomes else {}
        if values:
            matched = len({tuple(numbers) for numbers in named if numbers})
            self._counts.update(matched=matched, repeated=sum(map(bool, named)) - matched)
        if not (stage := self._stage):
            return values
        early = self._by_then(outcomes, named, stage.first_wait_ms).values()
        if self._is_late:
            told = self._by_then(outcomes, named, stage.last_wait_ms)
            changes = {number: value - told.get(number, 0) for number, value in values.items()}
            least = 0 if self._kind == "count" else -math.inf
            values = {n: change for n, change in changes.items() if change and change > least}
        stage.note(time_ms, early, len(values))
        return values

    def _by_then(
        self, outcomes: Sequence[Outcome], named: Sequence[list[int] | None], wait_ms: float
    ) -> dict[int, float]:
        """Of several values for one event the last counts, so that a retry adds nothing."""
        return {
            number: value if value == value and self._kind != "binary" else 1.0
            for (delay_ms, _, _, value), numbers in zip(outcomes, named, strict=True)
            if delay_ms <= wait_ms
            for number in numbers or ()
        }


def _named(outcome: Outcome, count: int, items: list[int]) -> list[int] | None:
    """The events that an outcome speaks of, or None if it does not say."""
    has_items = any(items)
    if count == 1 and not has_items:
        return [0]
    if has_items and outcome.item:
        return [number for number, item in enumerate(items) if item == outcome.item]
    return [outcome.position - 1] if 1 <= outcome.position <= count else None


def _first(named: LabelValue | tuple[LabelValue, ...], usual: int) -> LabelValue:
    return (named or (usual,))[0] if isinstance(named, tuple) else named


def _floats(listed: Any, is_ours: bool) -> list[float]:
    is_sound = is_ours and type(listed) is list and all(type(value) is float for value in listed)
    return listed if is_sound else []
