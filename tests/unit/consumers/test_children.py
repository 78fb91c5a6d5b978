"""`run` starts a killed child again, but not for ever."""

import subprocess
import time

import pytest

from streamgrad.consumers.runtime import children
from streamgrad.errors import StreamgradError
from testbed.learning import make_config


def test_a_worker_that_crashes_at_each_start_is_backed_off_and_then_given_up(monkeypatch, tmp_path):
    started, launch = [], subprocess.Popen

    def crash(_, **options):
        started.append(time.monotonic())
        return launch(["sh", "-c", "kill -KILL $$"], **options)

    monkeypatch.setattr(subprocess, "Popen", crash)
    monkeypatch.setattr(children, "_FIRST_PAUSE_S", 0.02)
    workers = children.Children(make_config(numeric=["a"]), tmp_path, 1, None)
    with pytest.raises(StreamgradError, match="SIGKILL soon after each of 5 starts"):
        while True:
            workers.restart_killed()
    workers.close()
    assert len(started) == 5 and started[4] - started[3] >= 7 * 0.02
