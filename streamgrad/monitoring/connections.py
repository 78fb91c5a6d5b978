"""Limits on HTTP clients that stall: in time, in connections and in bytes held."""

import asyncio
import resource
import time
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_CONNECTIONS = 4096
MAX_HELD_BYTES = 80 << 20  # of all unfinished requests; more than the largest body
REQUEST_TIMEOUT_S = 10.0
_SPARE_FILES = 200


def limited_protocol() -> type[HttpToolsProtocol]:
    """For one server. Past a limit the client that is worst goes, so that a probe gets in."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 2 * MAX_CONNECTIONS  # the listener accepts many before any is turned away
    with suppress(ValueError, OSError):
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft := min(wanted, hard % 2**62), hard))
    most = max(min((soft % 2**62 - _SPARE_FILES) // 2, MAX_CONNECTIONS), 16)
    return type("Limited", (_Limited,), {"clients": _Clients(most)})


class _Clients:
    def __init__(self, most: int) -> None:
        self.most, self.held = most, 0
        self.open: dict[_Limited, None] = {}
        self.unfinished: dict[_Limited, float] = {}  # and since when, oldest first
        self.is_swept = False

    def sweep(self) -> None:
        since_s = time.monotonic() - REQUEST_TIMEOUT_S
        for client in [client for client, began_s in self.unfinished.items() if began_s < since_s]:
            client.turn_away()
        asyncio.get_running_loop().call_later(1, self.sweep)


class _Limited(HttpToolsProtocol):
    clients: _Clients
    held = 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        clients = self.clients
        if len(clients.open) >= clients.most:
            next(iter(clients.unfinished or clients.open)).turn_away()
        clients.open[self], clients.unfinished[self] = None, time.monotonic()
        if not clients.is_swept:
            clients.is_swept = True
            clients.sweep()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def data_received(self, data: Any) -> None:
        clients = self.clients
        clients.unfinished.setdefault(self, time.monotonic())
        self.held, clients.held = self.held + len(data), clients.held + len(data)
        super().data_received(data)
        while clients.held > MAX_HELD_BYTES:
            max(clients.unfinished, key=lambda client: client.held).turn_away()

    def on_message_complete(self) -> None:
        self._finish()
        super().on_message_complete()

    def turn_away(self) -> None:
        self._forget()
        self.transport.abort()

    def _finish(self) -> None:
        self.clients.unfinished.pop(self, None)
        self.clients.held, self.held = self.clients.held - self.held, 0

    def _forget(self) -> None:
        self._finish()
        self.clients.open.pop(self, None)
