"""Turns a decision and its outcomes into labelled examples. An event's own bytes are kept."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from streamgrad.config import Config, Join, LabelValue
from streamgrad.config.join import LOGGED_FIELD, POSITION_FIELD
from streamgrad.errors import ConfigError
from streamgrad.events.values.categories import category_of
from streamgrad.events.values.readings import usual_readings

MAX_DECISION_BYTES = 990_000  # so that an example, with its label, fits in a message
_NOT_JSON = (ValueError, RecursionError, msgspec.DecodeError)
_CLOSING_BRACE = ord("}")
_LOGGED_KEY = b',"%b":' % LOGGED_FIELD.encode()
_encode = msgspec.json.Encoder().encode


class _Decision(msgspec.Struct, gc=False):
    events: list[msgspec.Raw] | None = None
    predictions: Any = None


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
    if config.label.negatives_kept < 1:
        raise ConfigError("with a [join], use join.negatives_kept in place of label.negatives_kept")
    return join


class Labeller:
    def __init__(self, config: Config, counts: Counter[str]) -> None:
        join, label = require_join(config), config.label
        self._item = join.item
        self._kept_below = join.negatives_kept * 2**64 if join.negatives_kept < 1 else None
        self._counts = counts
        # Each result of a page is scored as if it came first, which only the first did.
        self._most_logged = 1 if POSITION_FIELD in config.used else None

        def ending(named: LabelValue | tuple[LabelValue, ...], usual: int, weight: float) -> bytes:
            value = (named or (usual,))[0] if isinstance(named, tuple) else named
            fields = {label.field: value} | ({label.weight: weight} if label.weight else {})
            return b"," + msgspec.json.encode(fields)[1:]

        self._positive = ending(label.positive, 1, 1)
        self._negative = ending(label.negative, 0, 1 / join.negatives_kept)

    def examples(
        self, key: bytes, decision: bytes, outcomes: Sequence[bytes | None]
    ) -> list[bytes] | None:
        """None if the decision cannot be read."""
        try:
            listed, predictions = astuple(_decode_decision(decision))
        except _NOT_JSON:
            return None
        events = [decision.rstrip()] if listed is None else list(map(bytes, listed))
        chosen = self._chosen(events, outcomes) if outcomes else ()
        logged = predictions[: self._most_logged] if listed and type(predictions) is list else ()
        examples, kept_below = [], self._kept_below
        for number, event in enumerate(events):
            if event[-1] != _CLOSING_BRACE:
                return None
            if number in chosen:
                ending = self._positive
            # By a hash, so that doing the work again keeps the same ones.
            elif kept_below is None or xxh3_64_intdigest(key, number) < kept_below:
                ending = self._negative
            else:
                continue
            if number < len(logged) and type(logged[number]) is float:
                ending = _LOGGED_KEY + _encode(logged[number]) + ending
            opened = event[:-1].rstrip()
            examples.append(opened + (ending[1:] if opened[-1:] == b"{" else ending))
        if chosen:
            self._counts["positive"] += len(chosen)
        return examples

    def _chosen(self, events: list[bytes], outcomes: Sequence[bytes | None]) -> set[int]:
        items = [_field(event, self._item) for event in events] if self._item else []
        chosen: set[int] = set()
        for outcome in outcomes:
            named = self._named(outcome, len(events), items)
            if named is None:
                self._counts["unclear"] += 1
            elif named:
                self._counts["repeated" if chosen.issuperset(named) else "matched"] += 1
                chosen.update(named)
        return chosen

    def _named(
        self, outcome: bytes | None, count: int, items: list[str | None]
    ) -> list[int] | None:
        """The events that an outcome speaks of, or None if it does not say."""
        has_items = any(items)
        if count == 1 and not has_items:
            return [0]
        if has_items and (item := _field(outcome, self._item or "")):
            return [number for number, other in enumerate(items) if other == item]
        position = _field(outcome, "position") or ""
        is_valid = position.isascii() and position.isdigit() and len(position) < 9
        return [int(position) - 1] if is_valid and 1 <= int(position) <= count else None


def _field(record: bytes | None, path: str) -> str | None:
    """A field's value as text, so that 7, 7.0 and "7" are one.

    >>> _field(b'{"item": {"id": 7.0}}', "item.id"), _field(b"[]", "item")
    ('7', None)
    """
    try:
        value: Any = msgspec.json.decode(record or b"")
        for name in [path] if path in value else path.split("."):
            value = value[name]
    except (*_NOT_JSON, KeyError, TypeError):
        return None
    if type(value) is float and value.is_integer():
        value = int(value)
    return None if value is None else str(value)
