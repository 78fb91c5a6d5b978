"""Plays a simulator's users against a running server, and keeps the score."""

import heapq
import http.client
import itertools
import time
from collections.abc import Callable, Iterator
from random import Random
from typing import Any
from urllib.parse import urlsplit

import msgspec
import numpy as np

from streamgrad.errors import ConfigError, StreamgradError
from streamgrad.producers.simulators.simulation import Simulator

VISITS_A_BLOCK = 500
_TIMEOUT_S = 120.0  # a first request may wait for kernels to compile
_PATIENCE_S = 120.0  # for a server that has no model yet


class ServerClient:
    def __init__(self, url: str, token: str | None = None, is_starting: bool = False) -> None:
        self._is_starting = is_starting
        kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
        try:
            parts = urlsplit(url if "//" in url else f"http://{url}")
            self._connection = kinds[parts.scheme](
                parts.hostname or "", parts.port, timeout=_TIMEOUT_S
            )
        except (KeyError, ValueError, http.client.InvalidURL):
            raise ConfigError("give the server as http://HOST:PORT") from None
        self._place = f"the server at {self._connection.host}:{self._connection.port}"
        self._prefix = parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/json"}
        self._headers |= {"Authorization": f"Bearer {token}"} if token else {}

    def ask(self, path: str, request: dict[str, Any]) -> Any:
        body, deadline = msgspec.json.encode(request), time.monotonic() + _PATIENCE_S
        while (reply := self._post(path, body))[0] == 503 and time.monotonic() < deadline:
            time.sleep(0.2)
        (status, answer), self._is_starting = reply, False
        if status != 200:
            cause = answer.get("error") if isinstance(answer, dict) else None
            raise StreamgradError(f"{self._place} answered {path} with {status}: {cause!r}")
        return answer

    def close(self) -> None:
        self._connection.close()

    def _post(self, path: str, body: bytes) -> tuple[int, Any]:
        try:
            self._connection.request("POST", self._prefix + path, body, self._headers)
            response = self._connection.getresponse()
            return response.status, msgspec.json.decode(response.read())
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            self._connection.close()
            if self._is_starting and isinstance(error, ConnectionRefusedError):
                return 503, {"error": "it does not listen"}
            raise StreamgradError(
                f"cannot ask {self._place}: {getattr(error, 'strerror', None) or error}; "
                "is `streamgrad serve` running there?"
            ) from None


class Players:
    """Gains are the true expected ones of what the server chose, so luck plays no part in them."""

    def __init__(
        self, simulator: Simulator, server: ServerClient, delay_s: float, seed: int
    ) -> None:
        self.visits = 0
        self.blocks: list[dict[str, float]] = []  # the means of each run of visits
        self._simulator = simulator
        self._server = server
        self._delay_s = delay_s
        self._random = Random(seed)
        self._due: list[tuple[float, int, dict[str, Any]]] = []
        self._order = itertools.count()

    def play(
        self, visits: int | None, rate: float | None, should_stop: Callable[[], bool]
    ) -> Iterator[int]:
        """Play so many more visits, or without end, telling how many more are done."""
        stop, next_s = None if visits is None else self.visits + visits, time.monotonic()
        while self.visits != stop and not should_stop():
            gains: list[tuple[float, float, float]] = []
            while len(gains) < VISITS_A_BLOCK and self.visits != stop and not should_stop():
                self._send_outcomes(until_s=next_s)
                next_s = max(next_s, time.monotonic() - 0.1) + (1 / rate if rate else 0)
                gains.append(self._visit())
            if gains:
                means = np.mean(gains, axis=0).tolist()
                names = ("gain", "oracle", "baseline")
                self.blocks.append({"visits": self.visits, **dict(zip(names, means, strict=True))})
            yield len(gains)

    def finish(self) -> None:
        """Send the outcomes that are still to come: without them, decisions would be negatives."""
        self._send_outcomes(max((due[0] for due in self._due), default=0))

    def score(self, start: int, stop: int) -> dict[str, float]:
        """The means over the blocks that end among these visits, and the share of the oracle's."""
        blocks = [block for block in self.blocks if start < block["visits"] <= stop]
        names = ("gain", "oracle", "baseline")
        means = {name: float(np.mean([block[name] for block in blocks])) for name in names}
        return means | {"share": means["gain"] / means["oracle"]}

    def _visit(self) -> tuple[float, float, float]:
        visit = self._simulator.visit(self._server.ask)
        self.visits += 1
        for outcome in visit.outcomes:
            due_s = time.monotonic() + self._delay_s * self._random.expovariate(1)
            heapq.heappush(self._due, (due_s, next(self._order), outcome))
        return visit.gain, visit.oracle, visit.baseline

    def _send_outcomes(self, until_s: float) -> None:
        while self._due and self._due[0][0] <= max(until_s, time.monotonic()):
            due_s, _, outcome = heapq.heappop(self._due)
            _sleep_until(due_s)
            self._server.ask("/outcome", outcome)
        _sleep_until(until_s)


def _sleep_until(time_s: float) -> None:
    if (left_s := time_s - time.monotonic()) > 0.001:
        time.sleep(left_s)


def score_report(players: Players, shift_at: int | None) -> dict[str, Any]:
    """The score at the end, before the shift if there was one, and over all visits."""
    report: dict[str, Any] = {"visits": players.visits}
    shift = shift_at if shift_at and VISITS_A_BLOCK <= shift_at < players.visits else 0
    if shift:
        report["before_shift"] = players.score(shift - max(shift // 4, VISITS_A_BLOCK), shift)
    if players.visits:
        quarter = max((players.visits - shift) // 4, 1)
        report["at_end"] = players.score(players.visits - quarter, players.visits)
        report["overall"] = players.score(0, players.visits)
    return report | {"curve": players.blocks}
