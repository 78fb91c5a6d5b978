"""The prediction server."""

import gc
import ipaddress
import logging
import os
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import uvicorn

from streamgrad.config import Config, Serve
from streamgrad.consumers.server.app import App
from streamgrad.errors import DataError, StreamgradError, Unavailable
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import FileFollower, TopicFollower

log = logging.getLogger(__name__)

_BACKLOG = 2048
_KEEP_ALIVE_S = 75  # longer than load balancers keep a connection idle
_DRAIN_S = 10


def run_server(
    source: Config | Path,
    serve: Serve,
    address: tuple[str, int],
    token: str | None,
    signalled: Callable[[], bool],
) -> None:
    """Serve a pipeline's model, or a file's, until SIGTERM or Ctrl-C."""
    with listen(*address) as listener:
        follower = FileFollower(source) if isinstance(source, Path) else TopicFollower(source)
        with closing(follower):
            answerer = Answerer(follower.versions, serve.explore, follower.decision_log)
            _warm_up(answerer)
            app = App(follower, answerer, serve.max_body_bytes, token)
            host, port = listener.getsockname()[:2]
            if not token and not ipaddress.ip_address(host).is_loopback:
                log.warning("Anyone who can reach this port can use it; set STREAMGRAD_TOKEN")
            shown = f"[{host}]" if ":" in host else host
            log.info("Serving on http://%s:%d; /docs describes the calls", shown, port)
            if not signalled():  # from here on, uvicorn takes the signals
                serve_app(app, listener)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise StreamgradError(f"cannot listen on {host}:{port}: {cause}") from None


def serve_app(app: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        interface="asgi3",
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
    gc.freeze()
    uvicorn.Server(config).run([listener])


def _warm_up(answerer: Answerer) -> None:
    """Load the kernel now, so that the first request does not wait for it."""
    with suppress(Unavailable, DataError):
        answerer.predict_one(b"{}")
