"""The demo in which two workers learn the shipping simulator's random offers."""

import logging
from functools import partial

import numpy as np

from streamgrad.api import Model
from streamgrad.cli.demos.pipeline import Demo, View, open_demo
from streamgrad.cli.display.output import number, table
from streamgrad.cli.display.plots import cost_curves
from streamgrad.model.state import ModelState
from streamgrad.producers.publisher import Publisher
from streamgrad.producers.simulators.shipping import (
    AFTER_SHIFT,
    BEFORE_SHIFT,
    Shipping,
    as_table,
    shipping_config,
)
from streamgrad.producers.simulators.simulation import publish_tables
from streamgrad.protocol.warm_up import WARM_UP_EVENTS
from streamgrad.reports.status import status_of

log = logging.getLogger(__name__)

WORKERS = 2


def run_demo(events: int, rate: float, seed: int) -> None:
    shift_at = events // 2
    service = Shipping(seed, shift_at)
    with open_demo(lambda address: shipping_config("shipping", address)) as demo:
        log.info("Starting a reducer, %d workers and the shipping simulator", WORKERS)
        publisher = Publisher(demo.config, demo.cluster, partitions=4, rate=rate)
        feed = partial(_publish, demo, publisher, service, events)
        model = demo.run(WORKERS, feed, partial(_view, shift_at))
    if model and not demo.signalled():
        print("\nChance of acceptance by price, after the shift:")
        print(_acceptance(Model(model), service))


def _publish(demo: Demo, publisher: Publisher, service: Shipping, events: int) -> None:
    for _ in publish_tables(demo.config, publisher, service.events(events), lambda: demo.is_over):
        # Hold back until the workers are up, so that the curve grows as it is watched.
        if publisher.published >= 4 * WARM_UP_EVENTS and not demo.learned:
            demo.await_learned(1)
            publisher.restart_pacing()
    demo.await_learned(events)


def _view(shift_at: int, model: ModelState | None) -> View | None:
    if model is None or not (learned := model.head.total("learned")):
        return None
    summary = (
        f"{learned:,} events learned; served loss {number(status_of(model, {})['served_loss'])}"
    )
    became = "became" if learned > shift_at else "will become"
    remark = f". At {shift_at:,} events, users {became} more sensitive to price."
    return View(summary, cost_curves(model), "thousand events", remark)


def _acceptance(model: Model, service: Shipping) -> str:
    offers, rows = service.draw_offers(2000), [("price", "learned", "true", "before the shift")]
    for price in range(10, 51, 5):
        offers["price"] = np.full(len(offers["user"]), float(price))
        chances = [model.predict(as_table(offers))]
        chances += [service.acceptance(offers, market) for market in (AFTER_SHIFT, BEFORE_SHIFT)]
        learned, true, before = (f"{chance.mean():.1%}" for chance in chances)
        rows.append((f"${price}", learned, true, before))
    return table(rows)
