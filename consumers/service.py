"""What the long-running services share: stepping until a signal, through passing faults."""

import gc
import logging
import signal
import time
import uuid
from collections.abc import Callable

from streamgrad.errors import Unavailable

log = logging.getLogger(__name__)

_RETRY_S = 0.5
_WARN_EVERY_S = 10.0


def new_id() -> bytes:
    return uuid.uuid4().bytes


class StopSignal:
    """True once SIGTERM or Ctrl-C has come. A second one ends the process at once."""

    def __init__(self) -> None:
        self._is_set = False
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._on_signal)

    def __call__(self) -> bool:
        return self._is_set

    def _on_signal(self, number: int, _: object) -> None:
        self._is_set = True
        signal.signal(number, signal.SIG_DFL)


def step_until(should_stop: Callable[[], bool], step: Callable[[], None]) -> None:
    gc.freeze()  # so that collections pass over all that start-up made
    warned_s = -_WARN_EVERY_S
    while not should_stop():
        try:
            step()
        except Unavailable as fault:
            if time.monotonic() - warned_s >= _WARN_EVERY_S:
                log.warning("%s; trying again", fault)
                warned_s = time.monotonic()
            time.sleep(_RETRY_S)
