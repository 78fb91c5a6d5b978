"""The prediction server."""

import gc
import ipaddress
import logging
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from streamgrad.config import Config, Serve
from streamgrad.consumers.server.app import App
from streamgrad.errors import DataError, Unavailable
from streamgrad.monitoring.http import listen, server_of
from streamgrad.serving.answering import Answerer
from streamgrad.serving.exploration import choose
from streamgrad.serving.following import FileFollower, TopicFollower

log = logging.getLogger(__name__)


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
            answerer = Answerer(
                follower.versions, serve.explore, follower.decision_log, None, serve.options_logged
            )
            _warm_up(answerer)
            app = App(
                follower,
                answerer,
                serve.max_body_bytes,
                token,
                None if isinstance(source, Path) else source.name,
            )
            host, port = listener.getsockname()[:2]
            if not token and not ipaddress.ip_address(host).is_loopback:
                log.warning("Anyone who can reach this port can use it; set STREAMGRAD_TOKEN")
            shown = f"[{host}]" if ":" in host else host
            log.info("Serving on http://%s:%d; /docs describes the calls", shown, port)
            if not signalled():  # from here on, uvicorn takes the signals
                gc.freeze()
                server_of(app).run([listener])


def _warm_up(answerer: Answerer) -> None:
    """Load the kernel now, so that the first request does not wait for it."""
    with suppress(Unavailable, DataError):
        answerer.predict_one(b"{}")
    choose(np.zeros(1), np.zeros(1), 1, 1.0, 0)
