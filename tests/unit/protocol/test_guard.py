"""The guard holds servers back from a broken model, and never from one that follows drift."""

import numpy as np
import pytest
from msgspec.structs import replace

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.features.spec import Spec
from streamgrad.model.records import Partition
from streamgrad.model.state import ModelState
from streamgrad.producers.simulators.shipping import Shipping
from streamgrad.protocol.guard import COST_DIVERGED, LABELS_COLLAPSED, judged
from streamgrad.protocol.ports import Batch
from streamgrad.protocol.reducer import Reducer, first_commit
from streamgrad.protocol.worker import Worker
from testbed.learning import clicks, make_config, rows_of

CLICKS = make_config(numeric=["price"], categorical=["shop"])


class Guarded:
    """One worker and a reducer with its guard, syncing every so many events."""

    def __init__(self, config, events_a_commit=500):
        rows, self._topic_ids = Partition("rows", 0), {"rows": ""}
        self.model = ModelState.founded_by(first_commit(Spec.of(config), b"", self._topic_ids, {}))
        self._worker, self._reducer = Worker(config.model, self.model), Reducer(config.model)
        self._worker.start({rows: 0}, 1)
        self._decoder = JsonDecoder(self._worker.featurizer.tree)
        self._size, self._offset = events_a_commit, 0
        self.learned_by_version = [0]

    def learn(self, events):
        """Give the guard's reason, or None, after each commit."""
        payloads, reasons = encode_json(events), []
        for first in range(0, len(payloads), self._size):
            cells = self._decoder.decode(payloads[first : first + self._size])
            offsets = self._offset + np.arange(len(cells.status))
            batch, at = Batch(cells, np.zeros(len(offsets), np.int32), offsets), 0
            self._offset += len(batch)
            while at < len(batch):
                at = self._worker.learn(batch, at)
                if self._worker.is_full or not self._worker.is_warming_up:
                    reasons.append(self._commit())
        return reasons

    @property
    def served_events(self):
        return self.learned_by_version[self.model.head.good_version]

    def _commit(self):
        cut, model = self._worker.cut(self._topic_ids), self.model
        commit, _ = self._reducer.propose(model, model.head, [cut.partial])
        model.apply(replace(commit, head=judged(commit, model, True)))
        self._worker.follow(model, commit.blocks)
        self.learned_by_version.append(model.head.total("learned"))
        return model.head.held_reason


def labelled(events, label):
    return [event | {"y": label} for event in events]


def rare_clicks(count, rate, seed):
    random = np.random.default_rng(seed)
    shops = random.integers(20, size=count)
    labels = (random.random(count) < rate * (0.5 + shops / 19)).astype(int)
    return rows_of(price=random.random(count), shop=shops, y=labels)


def line(count, seed, slope=3.0, offset=100.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=count)
    return rows_of(x=x, y=offset + slope * x + random.normal(size=count))


@pytest.mark.parametrize(("events_a_commit", "label"), [(20, 0), (500, 1), (7000, 0)])
def test_collapsed_labels_hold_the_version_from_before_until_they_return(events_a_commit, label):
    guarded = Guarded(CLICKS, events_a_commit)
    assert not any(guarded.learn(clicks(14_000)))
    reasons = guarded.learn(labelled(clicks(28_000, 1), label))
    assert set(reasons[3000 // events_a_commit :]) == {LABELS_COLLAPSED}
    assert 13_900 <= guarded.served_events <= 14_020
    reasons = guarded.learn(clicks(14_000, 2))
    assert not any(reasons[8000 // events_a_commit :])
    assert guarded.served_events == 56_000


def test_a_rare_click_is_no_collapse_but_its_absence_is():
    guarded = Guarded(CLICKS)
    assert not any(guarded.learn(rare_clicks(200_000, 0.002, 0)))
    assert not any(guarded.learn(rare_clicks(100_000, 0.0008, 1)))
    assert guarded.learn(rare_clicks(60_000, 0, 2))[-1] == LABELS_COLLAPSED
    assert 290_000 <= guarded.served_events <= 307_000
    assert guarded.learn(rare_clicks(90_000, 0.002, 3))[-1] is None


def test_the_shipping_shift_holds_nothing():
    config = make_config({"field": "accepted"}, numeric=["price"], categorical=["user", "origin"])
    events = [row for batch in Shipping(0, 40_000).events(80_000) for row in batch.to_pylist()]
    assert not any(Guarded(config).learn(events))


def test_a_regression_follows_shifts_and_an_outlier_but_not_a_stuck_label():
    config = make_config(model={"loss": "squared"}, linear=["x"])
    guarded = Guarded(config)
    assert not any(guarded.learn(line(20_000, 0) + line(20_000, 1, slope=-3.0)))
    assert not any(guarded.learn(line(30_000, 2, offset=400.0)))
    assert guarded.learn(labelled(line(5000, 3), 0.0))[-1] == LABELS_COLLAPSED
    outlier = [{"x": 0.0, "y": 1e12}]
    assert not any(Guarded(config).learn(line(10_000, 0) + outlier + line(10_000, 1)))


@pytest.mark.parametrize("scale", [13, 1000])
def test_a_diverging_cost_holds_the_version_from_before(scale):
    """A feature changes its unit, and the fixed rate is too high for that."""
    model = {"loss": "squared", "schedule": "constant", "rate": 0.02, "scaling": False}
    guarded = Guarded(make_config(model=model, linear=["x"]))
    assert not any(guarded.learn(line(10_000, 0, offset=0.0)))
    rescaled = [event | {"x": scale * event["x"]} for event in line(10_000, 1, offset=0.0)]
    assert guarded.learn(rescaled)[-1] == COST_DIVERGED
    assert guarded.served_events == 10_000
