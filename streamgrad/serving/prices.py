"""The prices that a request allows."""

import math
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from streamgrad.jit import Array
from streamgrad.serving.requests import PriceRequest, RequestError

_USUAL_STEPS = 50


def usual_step(low: float, high: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that crosses the range in 50 steps.

    >>> usual_step(10, 50), usual_step(0.99, 4.99)
    (1.0, 0.1)
    """
    least = max((high - low) / _USUAL_STEPS, 1e-9)
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def price_grid(low: float, high: float, step: float) -> list[float]:
    """
    >>> price_grid(0.1, 0.45, 0.1)
    [0.1, 0.2, 0.3, 0.4]
    """
    steps = math.floor((high - low) / step + 1e-9)
    return sorted({min(max(float(f"{low + n * step:.14g}"), low), high) for n in range(steps + 1)})


MAX_PRICES = 1000


class Prices(NamedTuple):
    values: Array
    events: list[bytes]  # one for each
    step: float


def allowed_prices(request: PriceRequest) -> Prices:
    if (request.previous is None) != (request.max_change is None):
        raise RequestError("max_change", "it and previous need each other")
    limits = {"floor": request.floor, "cost": None if request.below_cost else request.cost}
    highest = request.max
    if request.previous is not None and request.max_change is not None:
        limits["previous"] = request.previous - request.max_change
        highest = min(highest, request.previous + request.max_change)
    lowest, cause = max(
        ((limit, name) for name, limit in limits.items() if limit is not None),
        default=(request.min, "min"),
    )
    prices = prices_between(request.field, request.min, request.max, request.step, lowest, highest)
    if not prices.events:
        cause = cause if lowest > request.min else "previous"
        hint = "; to offer one at a loss, set below_cost" * (cause == "cost")
        raise RequestError(
            cause, f"it leaves no price from {request.min:g} to {request.max:g}{hint}"
        )
    return prices


@lru_cache(256)
def prices_between(
    field: str,
    low: float,
    high: float,
    step: float | None,
    least: float = -math.inf,
    most: float = math.inf,
) -> Prices:
    """Those of the steps from `low` that lie from `least` to `most`."""
    if high < low:
        raise RequestError("max", f"{high:g} is less than min, {low:g}")
    step = step or usual_step(low, high)
    if (high - low) / step >= MAX_PRICES:
        raise RequestError("step", f"it gives over {MAX_PRICES:,} prices; use a larger one")
    prices = [
        price
        for price in price_grid(low, high, step)
        if least - step / 1e9 <= price <= most + step / 1e9
    ]
    if not prices and max(low, least) <= min(high, most):  # the limits lie between two steps
        prices = [max(low, least)]
    return Prices(np.array(prices), [msgspec.json.encode({field: price}) for price in prices], step)
