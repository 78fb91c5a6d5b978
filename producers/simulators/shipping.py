"""A seeded shipping service: users are offered a price for a route, and accept it or not."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamgrad import schemas
from streamgrad.jit import Array
from streamgrad.producers.simulators.simulation import Ask, Visit, simulator_config

CITIES = ("Austin", "Boston", "Chicago", "Denver", "Miami", "Portland", "Seattle", "Tampa")
USERS = 100
LOWEST_PRICE, HIGHEST_PRICE = 10.0, 50.0

TABLES = """\
[label]
field = "accepted"

[features]
numeric = ["price"]
categorical = ["user", "origin", "destination"]
crosses = [["origin", "destination"]]
"""

_PRICING_MODEL = '\n[model]\nfamily = "network"\n'

_ORACLE_PRICES = np.linspace(LOWEST_PRICE, HIGHEST_PRICE, 161)
_EVENTS_A_DRAW = 1000  # fixed, so that a seed gives the same events however they are taken


class Market(NamedTuple):
    """At a usual budget, half accept `fair_price`; a dollar costs `sensitivity` in log-odds."""

    fair_price: float
    sensitivity: float


BEFORE_SHIFT, AFTER_SHIFT = Market(30.0, 0.2), Market(21.0, 0.3)


class Shipping:
    measure, baseline = "revenue a visit", "best fixed price"

    def __init__(self, seed: int = 0, shift_at: int | None = None) -> None:
        """Users grow more sensitive to price from the event, or the visit, `shift_at` on."""
        self._random = np.random.default_rng(seed)
        self._shift_at = shift_at
        self._user_effects = self._random.normal(0, 0.5, USERS)
        origins, destinations = self._random.normal(0, 0.4, (2, len(CITIES)))
        routes = self._random.normal(0, 0.3, (len(CITIES), len(CITIES)))
        self._route_effects = origins[:, None] + destinations + routes
        # Firms pay most for parcels to where their customers are, and people for the other cities.
        firms, hubs = (
            self._random.permutation(np.resize([-1, 1], n)) for n in (USERS, len(CITIES))
        )
        self._budgets = np.exp(0.12 * (firms[:, None] + hubs) + 0.3 * firms[:, None] * hubs)
        self._visits = 0
        self._fixed_prices: dict[Market, int] = {}

    def acceptance(self, offers: dict[str, Array], market: Market) -> Array:
        """The true chance of each offer being accepted."""
        keenness = self._user_effects[offers["user"]]
        keenness = keenness + self._route_effects[offers["origin"], offers["destination"]]
        felt = offers["price"] / self._budgets[offers["user"], offers["destination"]]
        log_odds = keenness - market.sensitivity * (felt - market.fair_price)
        return 1 / (1 + np.exp(-log_odds))  # type: ignore[no-any-return]

    def draw_offers(self, count: int) -> dict[str, Array]:
        """Cities are given by their position in `CITIES`."""
        origins = self._random.integers(len(CITIES), size=count)
        return {
            "user": self._random.integers(USERS, size=count),
            "origin": origins,
            "destination": (origins + self._random.integers(1, len(CITIES), count)) % len(CITIES),
            "price": self._random.uniform(LOWEST_PRICE, HIGHEST_PRICE, count).round(2),
        }

    def visit(self, ask: Ask) -> Visit:
        is_shifted = self._shift_at is not None and self._visits >= self._shift_at
        market = AFTER_SHIFT if is_shifted else BEFORE_SHIFT
        if self._visits % _EVENTS_A_DRAW == 0:
            self._coming = self.draw_offers(_EVENTS_A_DRAW)
        offer = {name: drawn[self._visits % _EVENTS_A_DRAW] for name, drawn in self._coming.items()}
        self._visits += 1
        route = {end: CITIES[offer[end]] for end in ("origin", "destination")}
        context = {"user": int(offer["user"]), **route}
        answer = ask("/price", {"context": context, "min": LOWEST_PRICE, "max": HIGHEST_PRICE})
        chance = float(self.acceptance(offer | {"price": answer["price"]}, market))
        revenues = self._revenues(offer, market)
        return Visit(
            gain=answer["price"] * chance,
            oracle=revenues.max(),
            baseline=revenues[self._best_fixed_price(market)],
            outcomes=[{"id": answer["id"]}] if self._random.random() < chance else [],
        )

    def _revenues(self, offers: dict[str, Array], market: Market) -> Array:
        return _ORACLE_PRICES * self.acceptance(offers | {"price": _ORACLE_PRICES}, market)

    def _best_fixed_price(self, market: Market) -> int:
        """Its position among the oracle's prices: the best for all users of this market."""
        if market not in self._fixed_prices:
            offers = {name: drawn[:, None] for name, drawn in self.draw_offers(5000).items()}
            self._fixed_prices[market] = int(self._revenues(offers, market).mean(axis=0).argmax())
        return self._fixed_prices[market]

    def events(self, count: int | None) -> Iterator[pa.RecordBatch]:
        """`count` events, or events without end."""
        done = 0
        while count is None or done < count:
            offers = self.draw_offers(_EVENTS_A_DRAW)
            chances = self.acceptance(offers, BEFORE_SHIFT)
            if self._shift_at is not None:
                shifted = max(self._shift_at - done, 0)
                chances[shifted:] = self.acceptance(offers, AFTER_SHIFT)[shifted:]
            batch = as_table(offers | {"accepted": self._random.random(_EVENTS_A_DRAW) < chances})
            yield batch if count is None else batch.slice(0, count - done)
            done += _EVENTS_A_DRAW


def as_table(offers: dict[str, Array]) -> pa.RecordBatch:
    cities = pa.array(CITIES)
    return pa.record_batch(
        offers | {end: cities.take(offers[end]) for end in ("origin", "destination")}
    )


def shipping_config(name: str, bootstrap: str, loop: bool = False) -> str:
    schema = Path(schemas.__file__).with_name("streamgrad.ShippingOffer.avsc").read_text()
    return simulator_config(name, bootstrap, TABLES + _PRICING_MODEL * loop, loop, schema.strip())
