"""The HTTP that all services share: the listener, the server, and /metrics."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from streamgrad.errors import StreamgradError
from streamgrad.monitoring.connections import limited_protocol

Check = Callable[[], str | None]  # says what is wrong, if anything

_BACKLOG = 2048
_KEEP_ALIVE_S = 75  # longer than load balancers keep a connection idle
_DRAIN_S = 10


def listen(host: str, port: int, purpose: str = "listen") -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OverflowError:
        raise StreamgradError(f"cannot {purpose} on {host}:{port}: there is no such port") from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StreamgradError(f"cannot {purpose} on {host}:{port}: {cause}") from None


def server_of(app: Any) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        http=limited_protocol(),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_DRAIN_S,
    )
    return uvicorn.Server(config)


def metrics_page(collector: Collector) -> Callable[[Request], Response]:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)

    def page(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"content-type": content_type})

    return page


def serve_endpoints(
    collector: Collector,
    address: tuple[str, int],
    why_unhealthy: Check = lambda: None,
    why_unready: Check = lambda: None,
) -> None:
    """Serve /metrics, /healthz and /readyz on a thread of their own, until the process ends."""
    routes = [
        Route("/metrics", metrics_page(collector)),
        Route("/healthz", _probe(why_unhealthy)),
        Route("/readyz", _probe(why_unready)),
    ]
    hint = PlainTextResponse(f"try {', '.join(route.path for route in routes)}\n", 404)
    app = Starlette(routes=routes, exception_handlers={404: lambda *_: hint})
    listener = listen(*address, "serve metrics")
    # Not on uvloop, whose thread can crash the interpreter as that exits.
    serving = server_of(app).serve([listener])
    threading.Thread(target=asyncio.run, args=[serving], daemon=True).start()


def _probe(check: Check) -> Callable[[Request], Response]:
    return lambda _: PlainTextResponse(f"{(fault := check()) or 'ok'}\n", 503 if fault else 200)
