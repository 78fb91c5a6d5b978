"""The whole pipeline on a throwaway broker, with its cost curve drawn as it learns."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from streamgrad.api import Model
from streamgrad.cli.output import number, table
from streamgrad.cli.plots import cost_curves, draw_curves
from streamgrad.config import Config, load_config
from streamgrad.consumers.service import StopSignal
from streamgrad.consumers.supervisor import run_pipeline
from streamgrad.kafka.broker import KAFKA_VERSION, LocalBroker
from streamgrad.kafka.cluster import Cluster
from streamgrad.model.state import ModelState
from streamgrad.monitoring.status import status_of
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.shipping import (
    AFTER_SHIFT,
    BEFORE_SHIFT,
    Shipping,
    as_table,
    shipping_config,
)
from streamgrad.producers.simulation import publish_tables
from streamgrad.protocol.warm_up import WARM_UP_EVENTS

log = logging.getLogger(__name__)

WORKERS = 2
_REDRAW_S = 0.25
_LINE_EVERY_S = 2.0  # where there is no terminal to draw on


@contextmanager
def throwaway_config(text_for: Callable[[str], str]) -> Iterator[Path]:
    """Start a broker, and write the config that `text_for` gives for its address."""
    log.info("Starting Apache Kafka %s", KAFKA_VERSION)
    with (
        tempfile.TemporaryDirectory(prefix="streamgrad-") as folder,
        LocalBroker(Path(folder)) as broker,
    ):
        config_path = Path(folder) / "demo.toml"
        config_path.write_text(text_for(broker.address))
        yield config_path


def redraw_every_s(console: Console) -> float:
    return _REDRAW_S if console.is_terminal else _LINE_EVERY_S


def plot_size(console: Console) -> tuple[int, int]:
    return min(console.width, 110), max(min(console.height - 4, 22), 10)


def run_demo(events: int, rate: float, seed: int) -> None:
    signalled, service = StopSignal(), Shipping(seed, shift_at=events // 2)
    with throwaway_config(lambda address: shipping_config("shipping", address)) as config_path:
        log.info("Starting a reducer, %d workers and the shipping simulator", WORKERS)
        model = _Demo(load_config(config_path), service, events, rate, signalled).run(config_path)
    if model and not signalled():
        print("\nChance of acceptance by price, after the shift:")
        print(_acceptance(Model(model), service))


class _Demo:
    def __init__(
        self,
        config: Config,
        service: Shipping,
        events: int,
        rate: float,
        signalled: Callable[[], bool],
    ) -> None:
        self._config, self._service, self._events, self._rate = config, service, events, rate
        self._signalled = signalled
        self._cluster = Cluster(config.kafka_properties())
        self._console = Console()
        self._learned = 0
        self._shown_s = 0.0
        self._is_over = False

    def run(self, config_path: Path) -> ModelState | None:
        publisher = Publisher(self._config, self._cluster, partitions=4, rate=self._rate)
        with ThreadPoolExecutor(1) as pool, Live(console=self._console, auto_refresh=False) as live:
            publishing = pool.submit(self._publish, publisher)
            try:
                model = run_pipeline(
                    self._config,
                    config_path,
                    self._cluster,
                    WORKERS,
                    lambda m: self._watch(m, live, publishing),
                )
            finally:
                self._is_over = True
            if model and self._learned:
                live.update(self._picture(model), refresh=True)
        return model

    def _publish(self, publisher: Publisher) -> None:
        tables = self._service.events(self._events)
        for _ in publish_tables(self._config, publisher, tables, lambda: self._is_over):
            # Hold back until the workers are up, so that the curve grows as it is watched.
            while publisher.published >= 4 * WARM_UP_EVENTS and not (
                self._learned or self._is_over
            ):
                time.sleep(0.05)
                publisher.restart_pacing()

    def _watch(self, model: ModelState | None, live: Live, publishing: Future[None]) -> bool:
        if publishing.done():
            publishing.result()
        self._learned = model.head.total("learned") if model else 0
        pause_s = redraw_every_s(self._console)
        if model and self._learned and time.monotonic() - self._shown_s > pause_s:
            self._shown_s = time.monotonic()
            if self._console.is_terminal:
                live.update(self._picture(model), refresh=True)
            else:
                log.info("%s", self._summary(model))
        return self._signalled() or self._learned >= self._events

    def _summary(self, model: ModelState) -> str:
        status = status_of(model, {})
        return f"{status['learned']:,} events learned; log loss {number(status['loss'])}"

    def _picture(self, model: ModelState) -> Group:
        width, height = plot_size(self._console)
        shift = self._events // 2
        note = f"At {shift:,} events, users {'became' if self._learned > shift else 'will become'}"
        return Group(
            Text(f"{self._summary(model)}. {note} more sensitive to price."),
            Text.from_ansi(
                draw_curves(cost_curves(model), "thousand events", width, height), no_wrap=True
            ),
        )


def _acceptance(model: Model, service: Shipping) -> str:
    offers, rows = service.draw_offers(2000), [("price", "learned", "true", "before the shift")]
    for price in range(10, 51, 5):
        offers["price"] = np.full(len(offers["user"]), float(price))
        chances = [model.predict(as_table(offers))]
        chances += [service.acceptance(offers, market) for market in (AFTER_SHIFT, BEFORE_SHIFT)]
        learned, true, before = (f"{chance.mean():.1%}" for chance in chances)
        rows.append((f"${price}", learned, true, before))
    return table(rows)
