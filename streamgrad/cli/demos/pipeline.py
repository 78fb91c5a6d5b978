"""What the demos share: a throwaway pipeline, fed from a thread and drawn as it learns."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamgrad.cli.display.plots import Curve, draw_curves
from streamgrad.config import load_config
from streamgrad.consumers.runtime.service import StopSignal
from streamgrad.consumers.supervisor import run_pipeline
from streamgrad.kafka.broker import KAFKA_VERSION, LocalBroker
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.state import ModelState

log = logging.getLogger(__name__)

_REDRAW_S = 0.25
_LINE_EVERY_S = 2.0  # where there is no terminal to draw on


class View(NamedTuple):
    summary: str
    curves: Mapping[str, Curve]
    x_label: str
    remark: str = ""  # follows the summary, but only above the curves


class Demo:
    """The feeding thread watches `learned`, and ends once `is_over`."""

    def __init__(self, config_path: Path, signalled: Callable[[], bool]) -> None:
        self.config_path, self.config = config_path, load_config(config_path)
        self.cluster = Cluster(self.config.kafka_properties())
        self.signalled = signalled
        self.learned = 0
        self.is_over = False
        self._console = Console()

    def await_learned(self, events: int) -> None:
        while self.learned < events and not self.is_over:
            time.sleep(0.05)

    def run(
        self,
        workers: int,
        feed: Callable[[], None],
        view_of: Callable[[ModelState | None], View | None],
    ) -> ModelState | None:
        """Run the pipeline until `feed` returns or a signal comes, and give the last model."""
        pause_s, shown_s = _REDRAW_S if self._console.is_terminal else _LINE_EVERY_S, 0.0

        def watch(model: ModelState | None) -> bool:
            nonlocal shown_s
            if is_fed := feeding.done():
                feeding.result()
            self.learned = model.head.total("learned") if model else 0
            if time.monotonic() - shown_s > pause_s and (view := view_of(model)):
                shown_s = time.monotonic()
                if self._console.is_terminal:
                    live.update(self._picture(view), refresh=True)
                else:
                    log.info("%s", view.summary)
            return is_fed or self.signalled()

        with ThreadPoolExecutor(1) as pool, Live(console=self._console, auto_refresh=False) as live:
            feeding = pool.submit(feed)
            try:
                model = run_pipeline(self.config, self.config_path, self.cluster, workers, watch)
            finally:
                self.is_over = True
            if view := view_of(model):
                live.update(self._picture(view), refresh=True)
        return model

    def _picture(self, view: View) -> Group:
        width, height = min(self._console.width, 110), max(min(self._console.height - 4, 22), 10)
        drawn = draw_curves(view.curves, view.x_label, width, height)
        return Group(Text(view.summary + view.remark), Text.from_ansi(drawn, no_wrap=True))


@contextmanager
def open_demo(config_for: Callable[[str], str]) -> Iterator[Demo]:
    """Start a broker, and write the config that `config_for` gives for its address."""
    signalled = StopSignal()
    log.info("Starting Apache Kafka %s", KAFKA_VERSION)
    with (
        tempfile.TemporaryDirectory(prefix="streamgrad-") as folder,
        LocalBroker(Path(folder)) as broker,
    ):
        config_path = Path(folder) / "demo.toml"
        config_path.write_text(config_for(broker.address))
        yield Demo(config_path, signalled)
