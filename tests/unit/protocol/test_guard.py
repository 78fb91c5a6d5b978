"""The guard holds servers back from a broken model, and never from one that follows drift."""

import numpy as np
import pytest

from streamgrad.producers.simulators.shipping import Shipping
from streamgrad.protocol.guard import (
    COST_DIVERGED,
    LABELS_CHANGED,
    LABELS_COLLAPSED,
    explain_guard,
)
from streamgrad.protocol.rollback import restoring
from testbed.guarded import Guarded
from testbed.learning import clicks, make_config, rows_of
from tests.support.streams import wide_clicks

CLICKS = make_config(numeric=["price"], categorical=["shop"])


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
    assert 13_900 <= guarded.served_events <= 14_080
    reasons = guarded.learn(clicks(14_000, 2))
    assert events_a_commit > 1000 or COST_DIVERGED in reasons  # until it has caught up again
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


def scaled(events):
    return [event | {"y": 100 * event["y"]} for event in events]


def inverted(events):
    return [event | {"y": 1 - event["y"]} for event in events]


def few_positives(events):
    return [event | {"y": event["y"] * (n % 33 == 0)} for n, event in enumerate(events)]


def clicks_at(rate):
    return lambda count, seed: rare_clicks(count, rate, seed)


@pytest.mark.parametrize("events_a_commit", [300, 5000])
@pytest.mark.parametrize(
    ("loss", "stream", "damage"),
    [
        ("squared", line, scaled),
        ("squared", clicks, scaled),
        ("logistic", clicks_at(0.25), inverted),
        ("logistic", clicks_at(0.03), inverted),
        ("logistic", clicks, few_positives),
        ("logistic", clicks_at(0.05), few_positives),
    ],
)
def test_labels_of_another_rate_or_scale_are_held_until_they_return(
    loss, stream, damage, events_a_commit
):
    config = make_config(model={"loss": loss}, numeric=["x" if stream is line else "price"])
    guarded = Guarded(config, events_a_commit)
    assert not any(guarded.learn(stream(30_000, 0)))
    reasons = guarded.learn(damage(stream(60_000, 1)))
    assert set(reasons[6000 // events_a_commit :]) == {LABELS_CHANGED}
    assert 29_000 <= guarded.served_events <= 30_000
    assert guarded.learn(stream(50_000, 2))[-1] is None


def test_an_operator_can_accept_new_labels():
    guarded = Guarded(CLICKS)
    assert guarded.learn(clicks(20_000) + few_positives(clicks(10_000, 1)))[-1] == LABELS_CHANGED
    guarded.model.apply(restoring(guarded.model, guarded.model.head, None))
    guarded.learned_by_version.append(30_000)
    assert not any(guarded.learn(few_positives(clicks(30_000, 2))))


def test_even_classes_that_change_places_start_a_trial_which_the_newer_model_wins():
    guarded = Guarded(CLICKS)
    assert not any(guarded.learn(clicks(30_000) + inverted(clicks(2000, 1))))
    assert "compared with version" in explain_guard(guarded.model.head)
    assert not any(guarded.learn(inverted(clicks(40_000, 2))))
    assert explain_guard(guarded.model.head) is None


def test_a_hold_after_a_real_shift_of_an_old_model_is_short():
    config = make_config(categorical=list("abcde"))
    guarded = Guarded(config, 2000)
    guarded.learn(wide_clicks(300_000, 0))
    shifted = [e | {"a": e["b"], "b": e["c"], "c": e["a"]} for e in wide_clicks(60_000, 1)]
    assert not any(guarded.learn(shifted)[5:])
