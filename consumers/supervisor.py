"""Runs a whole pipeline on one machine: the reducer here, and workers as child processes."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from streamgrad.config import Config
from streamgrad.consumers.events import source_decoder
from streamgrad.consumers.reducer import open_reducer
from streamgrad.consumers.service import step_until
from streamgrad.errors import StreamgradError
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.state import ModelState

log = logging.getLogger(__name__)

_STOP_WAIT_S = 10.0


class Workers:
    """Child processes that end when this process does, however it ends."""

    def __init__(self, config_path: Path, count: int, metrics: tuple[str, int] | None) -> None:
        self._commands = [
            [sys.executable, "-m", "streamgrad", "--quiet", "worker", "--supervised"]
            + [f"--config={config_path}"]
            + (
                [f"--metrics-host={metrics[0]}", f"--metrics-port={metrics[1] + number}"]
                if metrics
                else []
            )
            for number in range(1, count + 1)
        ]
        self._processes = [self._start(command) for command in self._commands]

    def restart_killed(self) -> None:
        """A worker that ended by itself would only fail again."""
        for number, process in enumerate(self._processes):
            if (code := process.poll()) is None:
                continue
            if code > 0:
                raise StreamgradError(f"worker {number + 1} stopped; its message is above")
            log.warning("Worker %d was stopped from outside; starting it again", number + 1)
            self._processes[number] = self._start(self._commands[number])

    def terminate(self) -> None:
        for process in self._processes:
            process.terminate()

    def have_ended(self) -> bool:
        return all(process.poll() is not None for process in self._processes)

    def kill(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    @staticmethod
    def _start(command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)


def run_pipeline(
    config: Config,
    config_path: Path,
    cluster: Cluster,
    workers: int,
    should_stop: Callable[[ModelState | None], bool],
    metrics: tuple[str, int] | None = None,
) -> ModelState | None:
    """Run until `should_stop`, which sees the model many times a second; give the last one."""
    source_decoder(config)  # one message, not one a worker
    with open_reducer(config, cluster, metrics) as loop:
        loop.follower.catch_up()
        children = Workers(config_path, workers, metrics)

        def step() -> None:
            loop.step(time.time())

        def is_done() -> bool:
            children.restart_killed()
            return should_stop(loop.follower.state)

        try:
            step_until(is_done, step)
            children.terminate()
            deadline = time.monotonic() + _STOP_WAIT_S
            # The reducer goes on, to take in their last partials.
            step_until(lambda: children.have_ended() or time.monotonic() > deadline, step)
        finally:
            children.kill()
        return loop.follower.state
