"""Produces items on a second thread."""

import queue
import threading
from collections.abc import Iterator
from typing import TypeVar

Item = TypeVar("Item")
SLICES_AHEAD = 8
_BATCHES_AHEAD = 3


def read_ahead(items: Iterator[Item], count: int = _BATCHES_AHEAD) -> Iterator[Item]:
    """The same items, produced on another thread while the caller works on the last ones."""
    ready: queue.Queue[tuple[Item] | Exception | None] = queue.Queue(count)
    is_abandoned = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                ready.put((item,))
                if is_abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (next_up := ready.get()) is not None:
            if isinstance(next_up, Exception):
                raise next_up
            yield next_up[0]
    finally:
        is_abandoned.set()
        while not ready.empty():
            ready.get()
        thread.join(1)  # it may be waiting for standard input
