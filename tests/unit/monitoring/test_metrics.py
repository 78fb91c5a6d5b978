"""Metrics, probes, logs and `status --watch`."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from rich.console import Console

from streamgrad.cli.display.status import status_text
from streamgrad.cli.display.watch import status_screen
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.events.paths import FieldTree
from streamgrad.features.layout import Layout
from streamgrad.features.presence import count_missing, no_presence, note_events
from streamgrad.features.spec import Spec
from streamgrad.learners.losses import LOSSES
from streamgrad.model.costs import Sums
from streamgrad.model.records import Partition
from streamgrad.monitoring.lag import Bounds, Waits
from streamgrad.monitoring.metrics import model_metrics
from streamgrad.monitoring.monitor import STUCK_AFTER_S, Monitor
from streamgrad.reports.quality import calibration_error
from streamgrad.reports.status import status_of
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import wait_for

ONLY = Partition("events", 0)
CLICKS = make_config(numeric=["price"], categorical=["shop"])


@pytest.fixture
def model():
    return Learned(CLICKS, clicks(6000)).state


@pytest.mark.parametrize(("width", "height"), [(120, 40), (80, 24), (40, 12)])
def test_watch_fits_the_terminal_and_shows_the_worst_partition(model, width, height):
    lags = {Partition("events", number): 1000 + number for number in range(64)}
    status = status_of(model, lags) | {"events_per_s": 1234.5}
    console = Console(width=width, height=height)
    with console.capture() as captured:
        console.print(status_screen("clicks", model, status, console))
    text = captured.get()
    assert len(text.splitlines()) <= height
    assert "1,063" in text and "6,000 learned" in text
    assert ("last 5,000" in text) == (height > 12)


def test_a_hold_shows_in_status_and_in_metrics(model):
    model.head = replace(model.head, held_reason="labels_collapsed", good_version=1)
    assert "stay on version 1" in status_text(status_of(model, {ONLY: 0}))
    (held,) = [f for f in model_metrics(model, None, 0) if f.name == "streamgrad_model_held"]
    assert [sample.labels["reason"] for sample in held.samples if sample.value] == [
        "labels_collapsed"
    ]


class SlowCluster:
    """Every partition holds ten offsets. Nothing is answered while `is_up` is clear."""

    def __init__(self):
        self.is_up = threading.Event()

    def first_offsets(self, partitions):
        self.is_up.wait()
        return dict.fromkeys(partitions, 0)

    def end_offsets(self, partitions):
        return dict.fromkeys(partitions, 10)


def test_a_service_is_ready_and_shows_counters_only_once_it_has_read_the_model_log(model):
    cluster, follower = SlowCluster(), SimpleNamespace(state=model, next_offset=9)
    loop = SimpleNamespace(follower=follower)
    role = SimpleNamespace(
        name="worker", loop=loop, partitions=lambda: [ONLY], metrics=lambda _: []
    )
    monitor = Monitor(CLICKS, cluster, role)

    def shows_counters():
        return "streamgrad_events" in {family.name for family in monitor.collect()}

    assert not shows_counters()  # and it did not wait for the broker
    cluster.is_up.set()
    wait_for(lambda: monitor.why_unready() == "reading the model log")
    assert not shows_counters()
    follower.next_offset = 10
    assert (monitor.why_unready(), monitor.why_unhealthy(), shows_counters()) == (None, None, True)
    monitor.stepped_s -= STUCK_AFTER_S + 1
    assert "stuck" in monitor.why_unhealthy()


def test_lag_in_seconds_is_the_wait_of_the_oldest_unread_event():
    waits = Waits()

    def wait_s(now_s, end, frontier):
        return waits.longest_s(Bounds({}, {ONLY: end}, now_s), {ONLY: end - frontier})[ONLY]

    assert wait_s(0, end=100, frontier=100) == wait_s(900, end=100, frontier=100) == 0
    assert wait_s(1000, end=200, frontier=100) == 0
    assert wait_s(1010, end=300, frontier=100) == 10
    assert wait_s(1030, end=400, frontier=250) == 20
    assert wait_s(1040, end=5, frontier=0) == 0  # the topic was made anew
    assert [wait_s(1040 + s, end=5 + s, frontier=0) for s in range(2000)] == list(range(2000))


def test_missing_values_are_counted_as_the_learner_sees_them():
    spec = Spec.of(make_config(numeric=["price"], categorical=["tags"], crosses=[["tags", "shop"]]))
    events = [
        {"price": 1, "tags": ["a", "b"], "shop": "?", "y": 1},
        {"price": "?", "tags": [], "shop": "NA", "y": 0},
        {"price": None, "tags": "", "shop": 0},
    ]
    cells = JsonDecoder(FieldTree(spec.fields)).decode([*encode_json(events), b"{", None])
    note_events(Layout(spec).tables, cells, np.arange(5), presence := no_presence(len(spec.fields)))
    decoded, missing = count_missing(presence)
    assert decoded == 3
    assert dict(zip(spec.fields, missing, strict=True)) == {
        "price": 2,
        "tags": 2,
        "shop": 1,
        "y": 1,
    }


@pytest.mark.parametrize("rate", [0.001, 0.3, 0.99])
def test_chance_is_no_miscalibration_but_a_real_bias_is(rate):
    def error(labels, prediction, count=50_000):
        sums = Sums(count, count, 0, 0, labels, labels, prediction * count, 0, 0)
        return calibration_error(sums, LOSSES["logistic"])

    counts = np.random.default_rng(0).binomial(50_000, rate, 200).tolist()
    biased = rate + 2 * min(rate, 1 - rate) * (1 if rate < 0.5 else -1)
    assert max(error(count, rate) for count in counts) < 0.1
    assert min(error(count, biased) for count in counts) > 0.1
