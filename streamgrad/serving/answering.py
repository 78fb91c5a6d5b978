"""Answers requests from the current version of a model."""

import math
import threading
from random import Random
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from msgspec import Raw
from xxhash import xxh3_64_intdigest

from streamgrad.config import Serve
from streamgrad.config.join import POSITION_FIELD
from streamgrad.errors import Unavailable, near_match
from streamgrad.features.featurize import Featurizer
from streamgrad.features.presence import vanished
from streamgrad.features.stages import staged
from streamgrad.files.in_memory import DictStream
from streamgrad.jit import Array
from streamgrad.model.records import Head
from streamgrad.model.state import ModelState
from streamgrad.serving.decision_ids import DecisionIds
from streamgrad.serving.exploration import choose
from streamgrad.serving.prices import allowed_prices
from streamgrad.serving.requests import (
    MAX_RECORD_BYTES,
    ChoiceRequest,
    Decision,
    ExplainRequest,
    Explanation,
    Offer,
    OutcomeRequest,
    Predictions,
    PredictRequest,
    PriceRequest,
    Ranking,
    RankRequest,
    Receipt,
    RequestError,
    Result,
    at_position,
    merged,
)
from streamgrad.serving.scorer import CONTEXT, EventError, Json, Scorer
from streamgrad.serving.seen_windows import SeenWindows, as_sighting
from streamgrad.serving.shares import shares_of

if TYPE_CHECKING:
    from streamgrad.kafka.decisions import DecisionLog

_MOST_OPTION_BYTES = 50_000
_MOST_EXPLAINED = 3000  # features, so that no call holds up a server for long


class Versions(Protocol):
    """Where a model's versions come from. `state` changes only under `lock`."""

    lock: threading.Lock

    @property
    def state(self) -> ModelState | None: ...


class Answerer:
    """Threads may share it. Each answer is of one version, since it is scored under the lock."""

    def __init__(
        self,
        versions: Versions,
        explore: float = Serve().explore,
        log: "DecisionLog | None" = None,
        seed: int | None = None,
        options_logged: float = Serve().options_logged,
    ) -> None:
        self.lock = versions.lock
        self._versions = versions
        self._explore = explore
        self._log, self._options_logged = log, options_logged
        self._ids = DecisionIds(log.decisions if log else "")
        self._random = Random(seed)
        self._state: ModelState | None = None
        self._head: Head | None = None
        self._windows: Array | None = None  # which is another array in each state
        self._scorer: Scorer | None = None

    def current(self) -> ModelState:
        """The version to use, which `featurizer` then suits. Hold the lock."""
        state = self._versions.state or self._state
        if state is None:
            raise Unavailable("there is no model yet; `streamgrad run` makes one")
        if state.head is not self._head or state.windows is not self._windows:
            if self._state is None or state.spec != self._state.spec:
                self.featurizer = Featurizer(state.spec)
                self._fields = frozenset([*state.spec.inputs, *self.featurizer.tree.flat_names])
                self._scorer = None
            if self._scorer:
                self._scorer.use(state)
            self._state, self._head, self._windows = state, state.head, state.windows
        return state

    def vanished_fields(self) -> list[str]:
        """What the latest requests lack, though nearly all earlier or learned events had it."""
        with self.lock:
            if self._scorer is None or (state := self._state) is None:
                return []
            return vanished(state.spec.inputs, self._scorer.presence, state.head.presence)

    def _with_one_number(self) -> ModelState:
        if (state := self.current()).spec.has_classes:
            raise RequestError(
                None, "the model predicts classes, which have no order; use /predict"
            )
        return state

    def _new_scorer(self) -> Scorer:
        self._scorer = Scorer(self.featurizer)
        self._scorer.use(self.current())
        return self._scorer

    def predict_one(self, event: Json) -> Any:
        with self.lock:
            self.current()
            return (self._scorer or self._new_scorer()).one(event)

    def predict(self, request: PredictRequest) -> Predictions:
        if request.id and self._require_log():
            return self._ids.once(
                request.id, request, lambda: (self._predict(request), len(request.events))
            )
        return self._predict(request)

    def explain(
        self, request: ExplainRequest, most_features: float = _MOST_EXPLAINED
    ) -> Explanation:
        try:
            with self.lock:
                state, featurizer = self.current(), self.featurizer
                prediction = (self._scorer or self._new_scorer()).one(request.event)
                stream = DictStream.of_json([bytes(request.event)])
                [events] = staged(stream, state.spec, False, featurizer.request, state.windows)
                rows = featurizer.rows(events.cells, state.scaling, 0, 1, labelled=False)
                if rows.bounds[1] > most_features:
                    raise RequestError(
                        "event", f"it has over {most_features:,} features to explain"
                    )
                shares = shares_of(state, featurizer, events.cells, rows)
                return Explanation(prediction, shares, state.head.version)
        except EventError as error:
            raise RequestError(
                f"event.{error.field}" if error.field else "event", error.cause
            ) from None

    def rank(self, request: RankRequest) -> Ranking:
        if request.id and request.log and self._log:
            results = min(request.k, len(request.candidates))
            return self._ids.once(request.id, request, lambda: (self._rank(request), results))
        return self._rank(request)

    def price(self, request: PriceRequest) -> Offer:
        if request.id and request.log and self._log:
            return self._ids.once(request.id, request, lambda: (self._price(request), 1))
        return self._price(request)

    def outcome(self, request: OutcomeRequest) -> Receipt:
        log = self._require_log()
        self._ids.check(request)
        if not log.write(log.outcomes, request.id, msgspec.json.encode(request)):
            raise Unavailable("Kafka takes no more outcomes for now; send this one again")
        return Receipt(request.id)

    def _predict(self, request: PredictRequest) -> Predictions:
        events = request.events
        try:
            with self.lock:
                version = self.current().head.version
                scorer = self._scorer or self._new_scorer()
                predictions = [scorer.one(events[0])] if len(events) == 1 else scorer.listed(events)
                windows = self._windows_seen(len(events)) if request.id else None
        except EventError as error:
            raise _placed(error, "events") from None
        if request.id and events:
            chances = [1.0] * len(events)
            self._write(
                Decision(request.id, version, events, predictions, chances), windows, "events"
            )
        return Predictions(predictions, version)

    def _rank(self, request: RankRequest) -> Ranking:
        candidates, context = request.candidates, _context_of(request)
        try:
            with self.lock:
                head = self._with_one_number().head
                # A model that knows about positions judges each candidate as if it came first.
                is_placed = POSITION_FIELD in self._fields
                shared = merged(context, at_position(1)) if is_placed else context
                values, doubts = (self._scorer or self._new_scorer()).options(candidates, shared)
                windows = self._windows_seen(len(candidates))
        except EventError as error:
            raise _placed(error, "candidates") from None
        chosen = choose(values, doubts, request.k, self._rate(request), self._seed(request))
        results = [
            Result(position, index, values.item(index), chance)
            for position, (index, chance) in enumerate(chosen, 1)
        ]
        chances, id_ = (
            [result.probability for result in results],
            request.id or self._ids.new(len(results)),
        )
        if self._log and request.log and results:
            # Before the context is copied into every result.
            _check_size(sum(len(context) + len(candidates[r.index]) for r in results), "k")
            events = [
                merged(context, candidates[r.index], at_position(r.position)) for r in results
            ]
            decision = Decision(id_, head.version, events, [r.prediction for r in results], chances)
            if (
                self._random.random() < self._options_logged
                and sum(map(len, candidates)) <= _MOST_OPTION_BYTES
            ):
                decision.options = {"candidates": candidates, "chosen": results[0].index}
            self._write(decision, windows and windows.of([r.index for r in results]), "k")
        return Ranking(id_, results, math.prod(chances), head.version)

    def _price(self, request: PriceRequest) -> Offer:
        field, context = request.field, _context_of(request)
        try:
            with self.lock:
                head = self._with_one_number().head
                if field not in self._fields:
                    hint = near_match(field[:200], self._fields) or "; name the one for the price"
                    raise RequestError("field", f'the model reads no "{field[:200]}"{hint}')
                prices, events, step = allowed_prices(request)
                values, doubts = (self._scorer or self._new_scorer()).options(events, context)
                windows = self._windows_seen(len(events))
        except EventError as error:
            if error.position == CONTEXT:
                raise _placed(error, "context") from None
            cause = "leave it out, since it is what is chosen" if error.field else error.cause
            raise RequestError(f"context.{field}", cause) from None
        gains, rate = values * (prices - request.cost), self._rate(request)
        # A model that cannot tell the prices apart has no best one to keep to.
        rate = (
            1.0
            if rate and values.item(0) == values.item(-1) and values.min() == values.max()
            else rate
        )
        [(index, chance)] = choose(gains, doubts, 1, rate, self._seed(request))
        price, prediction, gain = prices.item(index), values.item(index), gains.item(index)
        offer = Offer(request.id or self._ids.new(1), price, prediction, gain, chance, head.version)
        if self._log and request.log:
            grid = {"min": prices.item(0), "max": prices.item(-1), "step": step}
            options = {"field": field, **grid, "cost": request.cost, "chosen": index}
            decision = Decision(
                offer.id,
                head.version,
                [merged(context, events[index])],
                [prediction],
                [chance],
                options,
            )
            self._write(decision, windows and windows.of([index]), "context")
        return offer

    def _rate(self, request: ChoiceRequest) -> float:
        return self._explore if request.explore is None else request.explore

    def _seed(self, request: ChoiceRequest) -> int:
        """By the id if there is one, so that a retry gets the same answer from another server."""
        return (
            xxh3_64_intdigest(request.id.encode()) >> 1
            if request.id
            else self._random.getrandbits(63)
        )

    def _windows_seen(self, events: int) -> SeenWindows | None:
        """For the log, of the events that were just scored. Hold the lock."""
        if not (self._log and self._scorer and (keys := self.featurizer.spec.logged_windows)):
            return None
        return SeenWindows(list(keys.values()), self._scorer.window_values[:events].copy())

    def _write(self, decision: Decision, windows: SeenWindows | None, field: str) -> None:
        """`field` is the part of the request to blame if the record is too large."""
        log, events = self._require_log(), decision.events
        decision.events = windows.added_to(events) if windows else events
        _check_size(len(record := msgspec.json.encode(decision)), field)
        log.write(log.decisions, decision.id, record)
        for event in events if windows and log.seen else ():
            log.write(log.seen or "", decision.id, bytes(as_sighting(event)))

    def _require_log(self) -> "DecisionLog":
        if self._log is None:
            raise RequestError("id", "decisions are not logged; that needs a config with [join]")
        return self._log


def _context_of(request: ChoiceRequest) -> Raw:
    if memoryview(request.context)[0] != ord("{"):
        raise RequestError("context", "expected an object")
    return request.context


def _check_size(size: int, field: str) -> None:
    if size > MAX_RECORD_BYTES:
        raise RequestError(field, f"the decision is too large to log: over {MAX_RECORD_BYTES:,} B")


def _placed(error: EventError, events: str) -> RequestError:
    place = "context" if error.position == CONTEXT else f"{events}[{error.position}]"
    return RequestError(f"{place}.{error.field}" if error.field else place, error.cause)
