"""A seeded phone shop: users search, see ten results, and click on some."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamgrad.jit import Array
from streamgrad.producers.simulators.simulation import Ask, Visit, simulator_config

BRANDS = ("aster", "brio", "corvid", "dune", "ember")
COLOURS = ("black", "white", "blue", "red")
STORAGES = ("64gb", "128gb", "256gb")
SEGMENTS = {"thrifty": -0.6, "typical": -0.15, "lavish": 0.35}  # log-odds for each $300
PHONES, CANDIDATES, PAGE = 120, 30, 10
# The chance that a user looks at each position at all.
ATTENTION = 1 / np.sqrt(np.arange(1, PAGE + 1))

TABLES = """\
[label]
field = "clicked"

[features]
numeric = ["price"]
categorical = ["phone", "segment", "page_position"]
crosses = [["segment", "price"]]
overlaps = [["query", "title"]]
"""

_PAGES_A_DRAW = 100


class _Search(NamedTuple):
    context: dict[str, Any]
    phones: Array
    appeal: Array  # the true chance of a click on each, if the user looks at it


class Search:
    measure, baseline = "clicks a page", "random ranking"

    def __init__(self, seed: int = 0, shift_at: int | None = None) -> None:
        """Other phones come into fashion from the visit, or the event, `shift_at` on."""
        self._random = random = np.random.default_rng(seed)
        self._shift_at = shift_at
        self._visits = 0
        self._words = np.stack(
            [random.choice(words, PHONES) for words in (BRANDS, COLOURS, STORAGES)], axis=1
        )
        self._prices = random.integers(15, 120, PHONES) * 10 - 1
        self._qualities = random.normal(0, 0.6, (2, PHONES))
        self._listings = [
            {"phone": phone, "title": f"{brand} x{phone} {colour} {storage}", "price": price}
            for phone, ((brand, colour, storage), price) in enumerate(
                zip(self._words.tolist(), self._prices.tolist(), strict=True)
            )
        ]

    def visit(self, ask: Ask) -> Visit:
        search = self._draw_search(self._visits)
        self._visits += 1
        candidates = [self._listings[phone] for phone in search.phones.tolist()]
        answer = ask("/rank", {"context": search.context, "candidates": candidates, "k": PAGE})
        chances = ATTENTION * search.appeal[[result["index"] for result in answer["results"]]]
        clicked = np.flatnonzero(self._random.random(PAGE) < chances).tolist()
        return Visit(
            gain=chances.sum(),
            oracle=ATTENTION @ np.sort(search.appeal)[: -PAGE - 1 : -1],
            baseline=ATTENTION.sum() * search.appeal.mean(),
            outcomes=[{"id": answer["id"], "position": place + 1} for place in clicked],
            top_gain=chances[0],
        )

    def events(self, count: int | None) -> Iterator[pa.RecordBatch]:
        """The results of randomly ranked pages, each with whether it was clicked."""
        done = 0
        while count is None or done < count:
            rows: list[dict[str, Any]] = []
            for _ in range(_PAGES_A_DRAW):
                search = self._draw_search(done + len(rows))
                clicked = self._random.random(PAGE) < ATTENTION * search.appeal[:PAGE]
                for place, phone in enumerate(search.phones[:PAGE].tolist()):
                    shown = {"page_position": place + 1, "clicked": bool(clicked[place])}
                    rows.append(search.context | self._listings[phone] | shown)
            yield pa.RecordBatch.from_pylist(rows if count is None else rows[: count - done])
            done += len(rows)

    def _draw_search(self, number: int) -> _Search:
        random = self._random
        is_shifted = self._shift_at is not None and number >= self._shift_at
        segment = list(SEGMENTS)[random.integers(len(SEGMENTS))]
        asked = np.sort(random.permutation(3)[: random.integers(1, 4)])
        wanted = self._words[random.integers(PHONES), asked]
        phones = random.permutation(PHONES)[:CANDIDATES]
        matching = (self._words[phones][:, asked] == wanted).mean(axis=1)
        log_odds = -3.2 + 2.5 * matching + self._qualities[int(is_shifted), phones]
        log_odds += SEGMENTS[segment] * (self._prices[phones] - 650) / 300
        context = {"query": " ".join(wanted), "segment": segment}
        return _Search(context, phones, 1 / (1 + np.exp(-log_odds)))


def search_config(name: str, bootstrap: str, loop: bool = False) -> str:
    return simulator_config(name, bootstrap, TABLES, loop)
