"""The processes that `run` starts. This module is light, so that they can start early."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from streamgrad.config import Config
from streamgrad.consumers.runtime.service import SUPERVISOR_VARIABLE
from streamgrad.errors import StreamgradError

log = logging.getLogger(__name__)

_SETTLED_S = 30.0  # a child that lasts so long did start
_MOST_FALSE_STARTS = 5
_FIRST_PAUSE_S = 0.5


class Children:
    """Workers, and the join if there is one. They end when this process does, however it ends.

    A worker loads its code at once, but waits for `release` before it touches Kafka.
    """

    def __init__(
        self,
        config: Config,
        config_path: Path,
        workers: int,
        metrics: tuple[str, int] | None,
        until_end: bool = False,
    ) -> None:
        worker = ["worker", "--backlog-only"] if until_end else ["worker"]
        self._commands = {f"worker {number}": [*worker] for number in range(1, workers + 1)}
        if config.join is not None:
            self._commands["the join"] = ["join"]
        if metrics:
            for port, command in enumerate(self._commands.values(), metrics[1] + 1):
                command += [f"--metrics-host={metrics[0]}", f"--metrics-port={port}"]
        self._config_path = config_path
        self._is_released = False
        self._started_s: dict[str, float] = {}
        self._false_starts: Counter[str] = Counter()  # in a row
        self._due_s: dict[str, float] = {}  # of those that are to be started again
        self._processes = {name: self._start(name) for name in self._commands}

    def release(self) -> None:
        self._is_released = True
        for process in self._processes.values():
            if process.stdin:
                process.stdin.close()

    def restart_killed(self) -> None:
        """A child that ended by itself would only fail again."""
        for name, process in self._processes.items():
            if (code := process.poll()) is None:
                continue
            if code > 0:
                raise StreamgradError(f"{name} stopped; its message is above")
            if name not in self._due_s:
                self._due_s[name] = time.monotonic() + self._pause_s(name, code)
            if time.monotonic() >= self._due_s[name]:
                del self._due_s[name]
                self._processes[name] = self._start(name)

    def terminate(self) -> None:
        for process in self._processes.values():
            process.terminate()

    def have_ended(self) -> bool:
        return all(process.poll() is not None for process in self._processes.values())

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()
        self.release()

    def _pause_s(self, name: str, code: int) -> float:
        is_false_start = time.monotonic() - self._started_s[name] < _SETTLED_S
        count = self._false_starts[name] = self._false_starts[name] + 1 if is_false_start else 0
        cause = signal.Signals(-code).name if code else "a signal"
        if count >= _MOST_FALSE_STARTS:
            raise StreamgradError(
                f"{name} was ended by {cause} soon after each of {count} starts; "
                "if that is SIGKILL, it may have run out of memory"
            )
        log.warning("%s was ended by %s; starting it again", name.capitalize(), cause)
        return _FIRST_PAUSE_S * (2.0 ** max(count - 1, 0) - 1)

    def _start(self, name: str) -> subprocess.Popen[bytes]:
        self._started_s[name] = time.monotonic()
        command = [*self._commands[name], "--supervised", f"--config={self._config_path}"]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "streamgrad", "--quiet", *command],
            stdin=subprocess.DEVNULL if self._is_released else subprocess.PIPE,
            env=os.environ | {SUPERVISOR_VARIABLE: str(os.getpid())},
            start_new_session=True,
        )


def await_release() -> None:
    """So that a wrong config or topic gets one message, and not one a worker."""
    if SUPERVISOR_VARIABLE in os.environ:
        sys.stdin.buffer.read()
