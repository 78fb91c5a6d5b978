"""Decisions' ids: what one tells of its decision, and the answers that a retry must get again."""

import re
import threading
from collections.abc import Callable
from secrets import token_hex
from typing import Any, TypeVar

import msgspec
from cachetools import TTLCache
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from streamgrad.serving.requests import OutcomeRequest, Request, RequestError

_KEPT_S, _RESULTS_KEPT = 600, 200_000
_OURS = re.compile(r"sg([0-9a-f]{6})([0-9a-f]{3})[0-9a-f]{21}")

Answer = TypeVar("Answer")


class DecisionIds:
    """An id that we make names its topic and its count of results, so any server can check it."""

    def __init__(self, topic: str) -> None:
        self._tag = xxh3_64_hexdigest(topic.encode())[:6]
        self._lock = threading.Lock()
        self._answers: TTLCache[str, tuple[int, int, Any]] = TTLCache(
            _RESULTS_KEPT, _KEPT_S, getsizeof=lambda kept: 1 + kept[1]
        )

    def new(self, results: int) -> str:
        return f"sg{self._tag}{results:03x}{token_hex(11)[1:]}"

    def once(self, id_: str, request: Request, answer: Callable[[], tuple[Answer, int]]) -> Answer:
        """`answer` also gives its count of results."""
        digest = xxh3_64_intdigest(msgspec.json.encode(request))
        with self._lock:
            if (kept := self._answers.get(id_)) is None:
                given, results = answer()
                kept = self._answers[id_] = digest, results, given
        if kept[0] != digest:
            raise RequestError("id", "another request had it; give each decision its own")
        return kept[2]

    def check(self, outcome: OutcomeRequest) -> None:
        """Refuse an outcome that surely cannot meet its decision."""
        if ours := _OURS.fullmatch(outcome.id):
            if ours[1] != self._tag:
                raise RequestError("id", "it is of a decision that this pipeline does not join")
            results = int(ours[2], 16)
        else:
            with self._lock:
                if (kept := self._answers.get(outcome.id)) is None:
                    return
            results = kept[1]
        if outcome.position is None and results > 1:
            raise RequestError("position", f"it is missing, and there were {results} results")
        if (outcome.position or 1) > results:
            raise RequestError("position", f"there were only {results} result(s)")
