"""The closed loop on a throwaway broker: users, a server, the join and a worker."""

import logging
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamgrad.cli.loop import read_token
from streamgrad.cli.plots import draw_curves
from streamgrad.cli.publishing import DELAY_S, score_text
from streamgrad.cli.shipping_demo import plot_size, redraw_every_s, throwaway_config
from streamgrad.config import load_config
from streamgrad.consumers.service import StopSignal
from streamgrad.consumers.supervisor import run_pipeline
from streamgrad.kafka.broker import HOST, free_port
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.state import ModelState
from streamgrad.producers.players import Players, ServerClient, score_report
from streamgrad.producers.simulation import Simulator
from streamgrad.producers.simulators import SIMULATORS

log = logging.getLogger(__name__)

_VISITS_BEFORE_LEARNING = 2000


def run_loop_demo(name: str, visits: int, rate: float, seed: int) -> None:
    signalled, (make_simulator, make_config) = StopSignal(), SIMULATORS[name]
    shift_at = visits // 2 if name == "shipping" else None
    simulator = make_simulator(seed, shift_at)
    with (
        throwaway_config(lambda address: make_config(name, address, True)) as config_path,
        _server(config_path) as server,
    ):
        log.info("Starting a server, the join, a worker, a reducer and the users")
        players = Players(simulator, server, DELAY_S, seed)
        _Demo(simulator, players, signalled).run(config_path, visits, rate)
    print(f"\n{score_text(simulator, score_report(players, shift_at))}")


@contextmanager
def _server(config_path: Path) -> Iterator[ServerClient]:
    port, token = free_port(), read_token()
    command = [sys.executable, "-m", "streamgrad", "--quiet", "serve", f"--port={port}"]
    with subprocess.Popen([*command, f"--config={config_path}"], start_new_session=True) as process:
        try:
            with closing(ServerClient(f"{HOST}:{port}", token, is_starting=True)) as client:
                yield client
        finally:
            process.terminate()


class _Demo:
    def __init__(
        self, simulator: Simulator, players: Players, signalled: Callable[[], bool]
    ) -> None:
        self._simulator, self._players, self._signalled = simulator, players, signalled
        self._console = Console()
        self._learned = 0
        self._shown_s = 0.0
        self._is_over = False

    def run(self, config_path: Path, visits: int, rate: float) -> None:
        config = load_config(config_path)
        cluster = Cluster(config.kafka_properties())
        with ThreadPoolExecutor(1) as pool, Live(console=self._console, auto_refresh=False) as live:
            playing = pool.submit(self._play, visits, rate)
            try:
                run_pipeline(
                    config, config_path, cluster, 1, lambda m: self._watch(m, live, playing)
                )
            finally:
                self._is_over = True
            if self._players.blocks:
                live.update(self._picture(), refresh=True)

    def _play(self, visits: int, rate: float) -> None:
        # Hold back until the services are up, or a first start would be spent compiling kernels.
        for stop in (min(_VISITS_BEFORE_LEARNING, visits), visits):
            for _ in self._players.play(stop - self._players.visits, rate, lambda: self._is_over):
                pass
            self._players.finish()
            while not (self._learned or self._is_over):
                time.sleep(0.05)

    def _watch(self, model: ModelState | None, live: Live, playing: Future[None]) -> bool:
        if playing.done():
            playing.result()
        self._learned = model.head.total("learned") if model else 0
        is_due = time.monotonic() - self._shown_s > redraw_every_s(self._console)
        if self._players.blocks and is_due:
            self._shown_s = time.monotonic()
            if self._console.is_terminal:
                live.update(self._picture(), refresh=True)
            else:
                log.info("%s", self._summary())
        return self._signalled() or playing.done()

    def _summary(self) -> str:
        last = self._players.blocks[-1]
        share = f"{last['gain'] / last['oracle']:.1%} of the oracle's {self._simulator.measure}"
        return f"{last['visits']:,} visits, {self._learned:,} examples learned; {share}"

    def _picture(self) -> Group:
        blocks = list(self._players.blocks)
        thousands = [block["visits"] / 1000 for block in blocks]
        curves = {
            f"{name}, % of oracle": (thousands, [100 * b[key] / b["oracle"] for b in blocks])
            for key, name in (("gain", "streamgrad"), ("baseline", self._simulator.baseline))
        }
        drawn = draw_curves(curves, "thousand visits", *plot_size(self._console))
        return Group(Text(self._summary()), Text.from_ansi(drawn, no_wrap=True))
