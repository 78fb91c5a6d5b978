"""The closed loop on a throwaway broker: users, a server, the join and a worker."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from streamgrad.cli.demos.pipeline import Demo, View, open_demo
from streamgrad.cli.display.results import score_text
from streamgrad.cli.options.common import USER_DELAY_S, read_token
from streamgrad.kafka.broker import HOST, free_port
from streamgrad.producers.simulators import SIMULATORS
from streamgrad.producers.simulators.players import Players, ServerClient, score_report
from streamgrad.producers.simulators.simulation import Simulator

log = logging.getLogger(__name__)

_VISITS_BEFORE_LEARNING = 2000


def run_loop_demo(name: str, visits: int, rate: float, seed: int) -> None:
    make_simulator, make_config = SIMULATORS[name]
    shift_at = visits // 2 if name == "shipping" else None
    simulator = make_simulator(seed, shift_at)
    with (
        open_demo(lambda address: make_config(name, address, True)) as demo,
        _server(demo.config_path) as server,
    ):
        log.info("Starting a server, the join, a worker, a reducer and the users")
        players = Players(simulator, server, USER_DELAY_S, seed)
        feed = partial(_play, demo, players, visits, rate)
        demo.run(1, feed, lambda _: _view(demo, simulator, players))
    print(f"\n{score_text(simulator, score_report(players, shift_at))}")


@contextmanager
def _server(config_path: Path) -> Iterator[ServerClient]:
    port, token = free_port(), read_token()
    command = [sys.executable, "-P", "-m", "streamgrad", "--quiet", "serve", f"--port={port}"]
    with subprocess.Popen([*command, f"--config={config_path}"], start_new_session=True) as process:
        try:
            with closing(ServerClient(f"{HOST}:{port}", token, is_starting=True)) as client:
                yield client
        finally:
            process.terminate()


def _play(demo: Demo, players: Players, visits: int, rate: float) -> None:
    # Hold back until the services are up, or the users could be done before anything is learned.
    for stop in (min(_VISITS_BEFORE_LEARNING, visits), visits):
        for _ in players.play(stop - players.visits, rate, lambda: demo.is_over):
            pass
        players.finish()
        demo.await_learned(1)


def _view(demo: Demo, simulator: Simulator, players: Players) -> View | None:
    if not (blocks := list(players.blocks)):
        return None
    last, thousands = blocks[-1], [block["visits"] / 1000 for block in blocks]
    share = f"{last['gain'] / last['oracle']:.1%} of the oracle's {simulator.measure}"
    summary = f"{last['visits']:,} visits, {demo.learned:,} examples learned; {share}"
    curves = {
        f"{name}, % of oracle": (thousands, [100 * b[key] / b["oracle"] for b in blocks])
        for key, name in (("gain", "streamgrad"), ("baseline", simulator.baseline))
    }
    return View(summary, curves, "thousand visits")
