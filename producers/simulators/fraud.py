"""Seeded card payments. No single payment shows most of the fraud; those before it do."""

from collections.abc import Iterator
from secrets import token_hex

import numpy as np
import pyarrow as pa

from streamgrad.jit import Array
from streamgrad.producers.simulators.simulation import Ask, Visit, simulator_config

CARDS, SHOPS = 20_000, 400
COUNTRIES = ("US", "GB", "DE", "FR", "BR", "IN")
START_S = 1_767_225_600  # 1 January 2026

TABLES = """\
[label]
field = "fraud"
time = "at"
delay = "12h"  # until a chargeback comes

[derived]
account_age = "log(1 + (at - opened) / 1h)"
abroad = "country != home"
local_hour = "hour(at, 'America/New_York')"
over_usual = "log(amount / usual_amount)"

[windows]
card_10m = { by = "card", over = "10m" }
card_1d = { by = "card", over = "1d" }
card_idle = { by = "card", since_last = true }
usual_amount = { by = "card", over = "30d", mean = "amount" }
shop_rate = { by = "shop", over = "1d", mean = "fraud" }

[features]
numeric = ["amount", "account_age", "over_usual", "card_10m", "card_1d", "card_idle", "shop_rate"]
categorical = ["shop", "abroad", "local_hour"]
time_format = { at = "ms", opened = "ms" }

[model]
family = "network"
"""

_HOUR_S, _DAY_S = 3600, 86_400
_PAYMENTS_AN_HOUR = 800  # on average, that are honest
_BURSTS_AN_HOUR, _NEW_CARDS_AN_HOUR = 2.0, 10
_BREACHES_AN_HOUR, _BREACH_HOURS = 0.15, 72
_MARGIN = 0.15  # of an honest payment; a fraudulent one costs its whole amount

Payments = dict[str, Array]


class Fraud:
    measure, baseline = "margin a payment", "approving all"

    def __init__(self, seed: int = 0, shift_at: int | None = None) -> None:
        """From about the payment `shift_at` on, thieves test cards more slowly."""
        self._random = random = np.random.default_rng(seed)
        self._shift_at, self._made, self._hour = shift_at, 0, 0
        self._activity = _shares(random.lognormal(0, 1, CARDS))
        self._popularity = _shares(random.lognormal(0, 1, SHOPS))
        self._usual_amounts = random.lognormal(3.5, 0.8, CARDS)
        self._homes = random.choice(len(COUNTRIES), CARDS, p=_shares(0.5 ** np.arange(6)))
        self._opened_s = START_S - random.exponential(700 * _DAY_S, CARDS)
        self._breached_until = np.zeros(SHOPS)
        self._later = self._honest(0)  # of bursts that outlast their hour
        self._visits = (row for table in self.events(None) for row in table.to_pylist())

    def events(self, count: int | None) -> Iterator[pa.RecordBatch]:
        done = 0
        while count is None or done < count:
            table = _as_table(self._next_hour())
            yield table if count is None else table.slice(0, count - done)
            done += len(table)

    def visit(self, ask: Ask) -> Visit:
        """A fraud is reported whether or not it was declined."""
        payment, decision = next(self._visits), token_hex(8)
        is_fraud = payment.pop("fraud")
        [chance] = ask("/predict", {"events": [payment], "id": decision})["predictions"]
        gain = payment["amount"] * (-1 if is_fraud else _MARGIN)
        is_approved = chance < _MARGIN / (1 + _MARGIN)
        return Visit(gain * is_approved, max(gain, 0), gain, [{"id": decision}] * is_fraud)

    def _next_hour(self) -> Payments:
        random, start_s = self._random, START_S + self._hour * _HOUR_S
        breached = random.choice(SHOPS, random.poisson(_BREACHES_AN_HOUR), p=self._popularity)
        self._breached_until[breached] = self._hour + _BREACH_HOURS
        self._opened_s[random.integers(CARDS, size=_NEW_CARDS_AN_HOUR)] = start_s
        daytime = 1 - 0.7 * np.cos((self._hour - 8) * np.pi / 12)
        payments = self._honest(random.poisson(_PAYMENTS_AN_HOUR * daytime))
        is_young = payments["at"] - payments["opened"] < 2 * _DAY_S
        is_breached = self._breached_until[payments["shop"]] > self._hour
        is_abroad = payments["country"] != payments["home"]
        chances = 0.001 + 0.1 * is_young + 0.2 * is_breached + 0.01 * is_abroad
        payments["fraud"] = random.random(len(chances)) < chances
        bursts = [self._burst() for _ in range(random.poisson(_BURSTS_AN_HOUR))]
        parts = [payments, self._later, *bursts]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in payments}
        order = np.argsort(joined["at"], kind="stable")
        due = int(joined["at"][order].searchsorted(start_s + _HOUR_S))
        self._later = {name: column[order[due:]] for name, column in joined.items()}
        self._hour, self._made = self._hour + 1, self._made + due
        return {name: column[order[:due]] for name, column in joined.items()}

    def _honest(self, count: int, card: int | None = None) -> Payments:
        random = self._random
        cards = (
            random.choice(CARDS, count, p=self._activity) if card is None else np.full(count, card)
        )
        travels = random.random(count) < 0.05
        return {
            "at": START_S + (self._hour + random.random(count)) * _HOUR_S,
            "card": cards,
            "shop": random.choice(SHOPS, count, p=self._popularity),
            "amount": self._usual_amounts[cards] * random.lognormal(0, 0.6, count),
            "country": np.where(
                travels, random.integers(len(COUNTRIES), size=count), self._homes[cards]
            ),
            "home": self._homes[cards],
            "opened": self._opened_s[cards],
            "fraud": np.zeros(count, bool),
        }

    def _burst(self) -> Payments:
        """A thief tests a card with small sums, and then spends."""
        random, count = self._random, int(self._random.integers(4, 16))
        burst = self._honest(count, random.choice(CARDS, p=self._activity))
        is_slow = self._shift_at is not None and self._made >= self._shift_at
        burst["at"] = burst["at"][0] + np.cumsum(random.exponential(600 if is_slow else 60, count))
        burst["amount"] *= np.where(np.arange(count) < count - 2, 0.5, 3.0)
        return burst | {"fraud": np.ones(count, bool)}


def _shares(weights: Array) -> Array:
    return weights / weights.sum()  # type: ignore[no-any-return]


def _as_table(payments: Payments) -> pa.RecordBatch:
    countries = pa.array(COUNTRIES)
    times = {name: (1000 * payments[name]).astype(np.int64) for name in ("at", "opened")}
    places = {name: countries.take(payments[name]) for name in ("country", "home")}
    return pa.record_batch(
        payments | times | places | {"amount": (payments["amount"] + 0.01).round(2)}
    )


def fraud_config(name: str, bootstrap: str, loop: bool = False) -> str:
    return simulator_config(name, bootstrap, TABLES, loop)
