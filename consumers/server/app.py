"""The prediction server's routes."""

import hmac
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from streamgrad.consumers.runtime.vanished_log import VanishedLog
from streamgrad.consumers.server import openapi
from streamgrad.consumers.server.metrics import RouteStats, ServerMetrics
from streamgrad.errors import DataError, Unavailable
from streamgrad.monitoring.http import metrics_page
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import Follower
from streamgrad.serving.requests import OPERATIONS, RequestError, explain_invalid

log = logging.getLogger(__name__)

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Header = tuple[bytes, bytes]

_JSON: Header = (b"content-type", b"application/json")
_CHECK_FIELDS_EVERY = 128  # requests
_encode = msgspec.json.Encoder().encode


class _Route(NamedTuple):
    decode: Callable[[bytes], Any]
    answer: Callable[[Any], Any]
    stats: RouteStats


class _Refusal(Exception):
    def __init__(self, status: int, message: str, *headers: Header) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


class App:
    def __init__(
        self,
        follower: Follower,
        answerer: Answerer,
        max_body: int,
        token: str | None,
        pipeline: str | None = None,
    ) -> None:
        self._follower = follower
        self._max_body = max_body
        self._token = token.encode() if token else None
        self._metrics = ServerMetrics(follower, OPERATIONS, self._vanished_fields, pipeline)
        self._answerer, self._vanished_log, self._requests = answerer, VanishedLog("requests"), 0
        self._routes = {
            path: _Route(
                msgspec.json.Decoder(request).decode,
                getattr(answerer, path[1:]),
                self._metrics.routes[path],
            )
            for path, (request, _, _) in OPERATIONS.items()
        }
        self._others = self._pages(needs_token=bool(token))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """The POST calls go past Starlette, whose routing takes as long as a prediction."""
        began_s, route = time.perf_counter(), self._routes.get(scope["path"])
        if route is None or scope["method"] != "POST":
            await self._others(scope, receive, send)  # type: ignore[arg-type]
            return
        status, headers = 200, [_JSON]
        try:
            if self._token:
                self._check_token(scope, self._token)
            message = await receive()
            body = message.get("body", b"")
            if message.get("more_body") or len(body) > self._max_body:
                body = await self._read_rest(message, receive)
            reply = _encode(route.answer(route.decode(body)))
        except Exception as error:
            status, reply = _explain(error)
            headers += error.headers if isinstance(error, _Refusal) else ()
        headers.append((b"content-length", b"%d" % len(reply)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})
        route.stats.note(status, time.perf_counter() - began_s)
        self._requests += 1
        if self._requests % _CHECK_FIELDS_EVERY == 0:
            self._vanished_fields()

    def _pages(self, needs_token: bool) -> Starlette:
        pages = {
            "/metrics": metrics_page(self._metrics),
            "/healthz": lambda _: self._health(without_model=200),
            "/readyz": lambda _: self._health(without_model=503),
        }
        routes = [Route(path, _on_the_loop(page)) for path, page in pages.items()]
        routes += [Route(path, self, methods=["POST"]) for path in self._routes]
        return Starlette(
            routes=[*routes, *openapi.routes(needs_token)],
            exception_handlers={HTTPException: _refuse},
        )

    def _vanished_fields(self) -> list[str]:
        self._vanished_log.note(fields := self._answerer.vanished_fields())
        return fields

    def _health(self, without_model: int) -> Response:
        state, log = self._follower.versions.state, self._follower.decision_log
        health = {
            "version": state.head.version if state else None,
            "learned": state.head.total("learned") if state else 0,
            "age_s": round(self._follower.age_s, 3),
            "held": self._follower.held,
            "problem": (log and log.problem) or self._follower.problem
            if state
            else "there is no model yet",
            "vanished_fields": self._vanished_fields(),
        }
        return JSONResponse(health, 200 if state else without_model)

    @staticmethod
    def _check_token(scope: Message, token: bytes) -> None:
        given = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        scheme, _, credentials = given.partition(b" ")
        if not (hmac.compare_digest(credentials.strip(), token) and scheme.lower() == b"bearer"):
            message = 'send the header "Authorization: Bearer TOKEN", with the right token'
            raise _Refusal(401, message, (b"www-authenticate", b"Bearer"))

    async def _read_rest(self, message: Message, receive: Receive) -> bytes:
        body = bytearray(message["body"])
        while len(body) <= self._max_body and message.get("more_body"):
            message = await receive()
            body += message.get("body", b"")
        if message["type"] == "http.disconnect":
            raise _Refusal(408, "the client went away before its request was whole")
        if len(body) > self._max_body:
            raise _Refusal(413, f"the body is over {self._max_body:,} bytes; send less at a time")
        return bytes(body)


def _on_the_loop(page: Callable[[Request], Response]) -> Callable[[Request], Awaitable[Response]]:
    """Starlette would give it a thread, on which it could meet counters as they change."""

    async def answer(request: Request) -> Response:
        return page(request)

    return answer


async def _refuse(_: Request, error: Any) -> Response:
    allowed = (error.headers or {}).get("Allow")
    message = f"use {allowed}" if allowed else "there is no such path; /docs lists them"
    return JSONResponse({"error": message, "field": None}, error.status_code, error.headers)


def _explain(error: Exception) -> tuple[int, bytes]:
    if isinstance(error, msgspec.ValidationError):
        error = explain_invalid(error)
    status, message = 422, str(error)
    if isinstance(error, _Refusal):
        status = error.status
    elif isinstance(error, msgspec.DecodeError | UnicodeDecodeError):
        status, message = 400, f"the body is not valid JSON ({error})"
    elif isinstance(error, RecursionError):
        status, message = 400, "the body is nested too deeply"
    elif isinstance(error, Unavailable):
        status = 503
    elif not isinstance(error, DataError):
        log.error("A request failed", exc_info=error)
        status, message = 500, "the server failed; its log says why"
    field = error.field if isinstance(error, RequestError) else None
    return status, _encode({"error": message, "field": field})
