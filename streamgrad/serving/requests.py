"""What is asked of a model and what it answers, the same in Python and over HTTP."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from streamgrad.config.join import POSITION_FIELD
from streamgrad.errors import DataError
from streamgrad.serving.scorer import MAX_EVENTS

MAX_RESULTS = 1000
MAX_RECORD_BYTES = 900_000  # under Kafka's usual limit

_OBJECT = Meta(extra_json_schema={"type": "object"})
Event = Annotated[Raw, _OBJECT]
Id = Annotated[str, Meta(min_length=1, max_length=200)]
Money = Annotated[float, Meta(ge=-1e15, le=1e15)]


def _about(text: str) -> Meta:
    return Meta(description=text)


class RequestError(DataError):
    """A request cannot be answered as it is; `field` is the place in it."""

    def __init__(self, field: str | None, cause: str) -> None:
        super().__init__(f"{field}: {cause}" if field else cause)
        self.field = field


class Request(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    pass


class PredictRequest(Request, kw_only=True):
    events: Annotated[list[Event], Meta(max_length=MAX_EVENTS), _about("The events to score.")]
    id: Annotated[Id | None, _about("Log the events as a decision with this id.")] = None


class ExplainRequest(Request, kw_only=True):
    event: Annotated[Event, _about("The event whose prediction is to be explained.")]


class ChoiceRequest(Request, kw_only=True):
    context: Annotated[Event, _about("The fields that all options share.")] = msgspec.field(
        default_factory=lambda: Raw(b"{}")
    )
    explore: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        _about("What exploring may cost: as much as random choices at this rate."),
    ] = None
    id: Annotated[
        Id | None, _about("The decision's id, which makes a retry safe; a new one by default.")
    ] = None
    log: Annotated[bool, _about("False for a question that no user will act on.")] = True


class RankRequest(ChoiceRequest, kw_only=True):
    candidates: Annotated[
        list[Event], Meta(max_length=MAX_EVENTS), _about("Each option's own fields.")
    ]
    k: Annotated[int, Meta(ge=1, le=MAX_RESULTS), _about("How many results to give.")] = 10


class PriceRequest(ChoiceRequest, kw_only=True):
    min: Annotated[Money, _about("The lowest price.")]
    max: Annotated[Money, _about("The highest price.")]
    step: Annotated[
        Annotated[float, Meta(gt=0, le=1e15)] | None,
        _about("Between prices; by default a round number that gives at most 51 prices."),
    ] = None
    cost: Annotated[Money, _about("Of one sale, to seek margin in place of revenue.")] = 0.0
    field: Annotated[str, _about("The model's field for the price.")] = "price"
    below_cost: Annotated[bool, _about("Whether a price under the cost may be offered.")] = False
    floor: Annotated[Money | None, _about("No lower price is offered.")] = None
    previous: Annotated[Money | None, _about("The last price, for max_change.")] = None
    max_change: Annotated[
        Annotated[float, Meta(ge=0, le=1e15)] | None, _about("The largest step from previous.")
    ] = None


class OutcomeRequest(Request, kw_only=True, omit_defaults=True):
    id: Annotated[Id, _about("The decision's id.")]
    position: Annotated[
        Annotated[int, Meta(ge=1, le=MAX_EVENTS)] | None,
        _about("Of the result that was chosen, from 1; needed where there were several."),
    ] = None
    value: Annotated[Money | None, _about("Such as revenue. A later one replaces it.")] = None


class Predictions(Struct, gc=False):
    predictions: Annotated[
        list[float | dict[str, float]],
        _about("For each event, in order: a number, or each class's probability."),
    ]
    version: int


class Result(Struct, gc=False):
    position: Annotated[int, _about("On the page, from 1.")]
    index: Annotated[int, _about("Among the candidates, from 0.")]
    prediction: float
    probability: Annotated[float, _about("Of this choice, given the results above it.")]


class Ranking(Struct, gc=False):
    id: str
    results: list[Result]
    probability: Annotated[float, _about("Of the whole page, in this order.")]
    version: int


class Offer(Struct, gc=False):
    id: str
    price: float
    prediction: Annotated[float, _about("At this price: the chance of a sale, or the demand.")]
    expected: Annotated[float, _about("The prediction times the price less the cost.")]
    probability: Annotated[float, _about("That this price was the one chosen.")]
    version: int


class Receipt(Struct, gc=False):
    id: str


class Explanation(Struct, gc=False):
    prediction: float | dict[str, float]
    shares: Annotated[
        dict[str, float], _about("By feature, largest first. They add up to the row's total.")
    ]
    version: int


OPERATIONS: dict[str, tuple[type[Request], type[Struct], str]] = {
    "/predict": (PredictRequest, Predictions, "Score events."),
    "/explain": (ExplainRequest, Explanation, "Give each feature's share of a prediction."),
    "/rank": (RankRequest, Ranking, "Choose the best candidates for a context, in order."),
    "/price": (PriceRequest, Offer, "Choose the price with the best expected revenue or margin."),
    "/outcome": (OutcomeRequest, Receipt, "Report that a user took an offer or chose a result."),
}


class Decision(Struct, gc=False, omit_defaults=True):
    """A record of the decisions topic."""

    id: str
    version: int
    events: list[Raw]
    predictions: Sequence[Any]
    probabilities: list[float]
    options: Any = None  # that the first event was chosen from


def merged(*objects: bytes | Raw) -> Raw:
    """JSON objects as one, byte for byte.

    >>> bytes(merged(b'{"a": 1}', b"{ }", b'{"b":2.50}'))
    b'{"a": 1,"b":2.50}'
    """
    members = (bytes(part)[1:-1].strip() for part in objects)
    return Raw(b"{" + b",".join(filter(None, members)) + b"}")


@lru_cache(MAX_RESULTS)
def at_position(position: int) -> bytes:
    return msgspec.json.encode({POSITION_FIELD: position})


def explain_invalid(error: msgspec.ValidationError) -> RequestError:
    """msgspec's complaint, with its place as the field."""
    cause, _, place = str(error).partition(" - at `$.")
    if not place and cause.startswith("Object "):
        name = cause.partition("`")[2][:-1][:100]
        is_missing = cause.startswith("Object missing")
        return RequestError(name, "it is missing" if is_missing else "there is no such field")
    return RequestError(place.rstrip("`") or None, cause[0].lower() + cause[1:].replace("`", ""))
