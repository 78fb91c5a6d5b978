"""The HTTP server behind a service's /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer
from prometheus_client.registry import Collector

from streamgrad.errors import StreamgradError

Check = Callable[[], str | None]  # says what is wrong, if anything


def serve_endpoints(
    collector: Collector,
    address: tuple[str, int],
    why_unhealthy: Check = lambda: None,
    why_unready: Check = lambda: None,
) -> None:
    """Serve on a thread of its own, until the process ends."""
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(collector)
    try:
        server = _Server(address)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise StreamgradError(
            f"cannot serve metrics on {address[0]}:{address[1]}: {cause}"
        ) from None
    server.set_app(_Routes(registry, {"/healthz": why_unhealthy, "/readyz": why_unready}))
    threading.Thread(target=server.serve_forever, daemon=True).start()


class _Routes:
    def __init__(self, registry: CollectorRegistry, checks: Mapping[str, Check]) -> None:
        self._metrics = make_wsgi_app(registry)
        self._checks = checks

    def __call__(self, request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return self._metrics(request, respond)  # type: ignore[no-any-return]
        if path not in self._checks:
            status, text = "404 Not Found", f"try /metrics, {', '.join(self._checks)}"
        elif fault := self._checks[path]():
            status, text = "503 Service Unavailable", fault
        else:
            status, text = "200 OK", "ok"
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]


class _Handler(WSGIRequestHandler):
    timeout = 30  # or a client that says nothing would keep its thread for good

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingWSGIServer):
    def __init__(self, address: tuple[str, int]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Only broken connections come here; the handler reports the routes' own errors."""
