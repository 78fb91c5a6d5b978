"""The solvers on a real Dask scheduler, whose workers are processes of their own."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client

from streamgrad.errors import ConfigError
from streamgrad.training.batch import chunks
from testbed.pipeline import wait_for
from tests.support.batch import Solved, mixed_config, mixed_events, problem_of


@pytest.fixture
def cluster(tmp_path):
    """A client, and the process of each of two workers, by name."""
    with ExitStack() as stack:

        def start(role, *flags):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--no-dashboard"]
            local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
            file = ["--scheduler-file", tmp_path / "scheduler.json"]
            process = stack.enter_context(subprocess.Popen([*command, *local, *file, *flags]))
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        flags = ["--no-nanny", "--nthreads", "1", "--local-directory", tmp_path]
        workers = {name: start("worker", "--name", name, *flags) for name in ("one", "two")}
        wait_for((tmp_path / "scheduler.json").exists)
        client = stack.enter_context(Client(scheduler_file=str(tmp_path / "scheduler.json")))
        client.wait_for_workers(2, timeout=120)
        yield client, workers


def test_solutions_are_the_same_on_dask_even_if_a_worker_is_killed(cluster, monkeypatch, caplog):
    monkeypatch.setattr(chunks, "CELLS_A_CHUNK", 1)
    client, workers = cluster
    address = client.scheduler.address
    config, events = mixed_config("squared"), mixed_events(3000, "squared")
    here = Solved(config, events, "exact").state.feature_weights
    there = Solved(config, events, "exact", scheduler=address).state.feature_weights
    assert np.abs(there - here).max() < 1e-13

    config, events = mixed_config("squared", family="network"), mixed_events(1000, "squared")
    here, there = (
        Solved(config, events, "lbfgs", workers=2, iterations=12, scheduler=place).model.predict(
            events
        )
        for place in (None, address)
    )
    assert np.array_equal(here, there)

    config, events, steps = mixed_config("logistic"), mixed_events(3000, "logistic"), []

    def kill_at_the_third_step(*_):
        steps.append(None)
        if len(steps) == 3:
            holder = next(
                worker
                for worker, keys in client.has_what().items()
                if any("Parcel" in key for key in keys)
            )
            workers[client.scheduler_info()["workers"][holder]["name"]].kill()

    with problem_of(config, events, "lbfgs", workers=4, scheduler=address) as problem:
        solution = problem.solve(config.model, kill_at_the_third_step)
    assert len(steps) > 3
    assert len(client.nthreads()) == 1
    assert "sending its shards again" in caplog.text
    alone = Solved(config, events, "lbfgs", workers=4).solution
    assert np.array_equal(solution.weights, alone.weights)


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ConfigError, match=r"streamgrad\[dask\]"):
        Solved(mixed_config("squared"), [], "exact", scheduler="unused")
