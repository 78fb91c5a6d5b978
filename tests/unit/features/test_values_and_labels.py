"""Odd values and labels, as real streams hold them."""

import numpy as np
import pytest

from streamgrad import DataError
from streamgrad.model.file import load_state, save_state
from testbed.learning import Learned, clicks, log_loss, make_config, rows_of

CLICKS = make_config(numeric=["price"], categorical=["shop"])
SQUARED = {"loss": "squared"}


def prices(count, centre=350_000, spread=100_000):
    random = np.random.default_rng(0)
    sizes = random.normal(size=count)
    return rows_of(size=sizes, y=centre + spread * (0.8 * sizes + random.normal(0, 0.6, count)))


def with_value(events, at, **values):
    return [*events[:at], events[at] | values, *events[at:]]


@pytest.mark.parametrize("kind", ["numeric", "linear"])
@pytest.mark.parametrize("at", [0, 3000])
@pytest.mark.parametrize("wild", [5e19, 1e-30, 1e308, -1e9])
def test_one_wild_value_does_no_lasting_harm(wild, at, kind):
    config, events = make_config(categorical=["shop"], **{kind: ["price"]}), clicks(8000)
    calm, rough = Learned(config, events), Learned(config, with_value(events, at, price=wild))
    assert np.isfinite(rough.weights).all()
    assert rough.costs[-4000:].mean() == pytest.approx(calm.costs[-4000:].mean(), rel=0.01)


@pytest.mark.parametrize("at", [0, 1, 3000])
@pytest.mark.parametrize("wild", [1e12, 1e308])
def test_one_wild_label_does_no_lasting_harm(wild, at):
    config, events = make_config(model=SQUARED, numeric=["size"]), prices(8000)
    calm, rough = Learned(config, events), Learned(config, with_value(events, at, y=wild))
    assert rough.state.head.total("learned") >= len(events) - 1
    assert rough.costs[-4000:].mean() == pytest.approx(calm.costs[-4000:].mean(), rel=0.01)


@pytest.mark.parametrize("missing", [None, float("nan"), "", "NA", " n/a ", "null"])
def test_every_spelling_of_missing_is_the_same_as_absent(missing):
    config = make_config(numeric=["price", "never"], categorical=["shop"], time=["when"])
    events, blank = clicks(3000), dict.fromkeys(["price", "shop", "never", "when"], missing)
    absent = Learned(config, [e if n % 5 else {"y": e["y"]} for n, e in enumerate(events)])
    spelled = Learned(config, [e if n % 5 else e | blank for n, e in enumerate(events)])
    assert np.array_equal(spelled.predictions, absent.predictions)
    assert np.isfinite(spelled.predictions).all()


@pytest.mark.parametrize(("quiet_events", "before"), [(1_000_000, {}), (20_000, {"year": 0})])
def test_a_number_that_comes_alive_late_is_learned(quiet_events, before):
    years = np.random.default_rng(0).integers(1990, 2010, 6000)
    later = rows_of(year=years, y=years >= 2000)
    quiet = [before | {"y": 0}, before | {"y": 1}] * (quiet_events // 2)
    assert log_loss(Learned(make_config(numeric=["year"]), quiet + later).model, later) < 0.3


@pytest.mark.parametrize(
    "pair", [(-1, 1), (False, True), ("no", "yes"), ("0", "1"), (0.0, 1.0), ("FALSE", " True")]
)
def test_the_usual_label_pairs_give_the_same_model(pair):
    events = clicks(2500)
    respelled = [event | {"y": pair[event["y"]]} for event in events]
    assert np.array_equal(Learned(CLICKS, respelled).weights, Learned(CLICKS, events).weights)


@pytest.mark.parametrize("named", [{"positive": "sold"}, {"positive": "sold", "negative": "kept"}])
def test_another_pair_needs_its_positive_named_and_a_third_value_is_a_reject(named):
    events = clicks(2500)
    worded = [event | {"y": ("kept", "sold")[event["y"]]} for event in events]
    with pytest.raises(DataError, match="neither the positive nor the negative"):
        Learned(CLICKS, worded)
    config = make_config(named, numeric=["price"], categorical=["shop"])
    learned = Learned(config, [*worded, worded[0] | {"y": "lost"}, {"price": 1}])
    assert [(r.offset, r.reason) for r in learned.rejects] == [
        (2500, "bad_label"),
        (2501, "no_label"),
    ]
    assert np.array_equal(learned.weights, Learned(CLICKS, events).weights)


@pytest.mark.parametrize(("centre", "spread"), [(350_000, 100_000), (10.5, 0.5), (1980, 15)])
def test_a_regression_beats_the_mean_within_a_thousand_events(centre, spread):
    events = prices(1000, centre, spread)
    learned = Learned(make_config(model=SQUARED, numeric=["size"]), events)
    assert learned.costs.mean() < 0.6 * np.var([event["y"] for event in events])


def test_a_label_that_is_mostly_zero_keeps_its_mean():
    random = np.random.default_rng(0)
    spent = np.where(random.random(100_000) < 0.02, random.lognormal(4, 0.5, 100_000), 0)
    events = rows_of(shop=random.integers(5, size=len(spent)), y=spent)
    learned = Learned(make_config(model=SQUARED, categorical=["shop"]), events)
    assert learned.predictions[20_000:].mean() == pytest.approx(spent[20_000:].mean(), rel=0.05)


def model_of_positions(values, **features):
    """A model of events whose label is their value's position in `values`."""
    events = [{"a": value, "y": 0.0 + n} for _ in range(300) for n, value in enumerate(values)]
    return Learned(make_config(model=SQUARED | {"bits": 22}, **features), events).model


def test_categories_that_look_alike_stay_apart():
    values = ["12:30", "a|b", "a b", "é", "e", "😀", "007", "7", "1.10", "1.1", "1e5", 100_000]
    values += [2**63 - 1, 2**63 - 2, "18446744073709551615", "18446744073709551614"]
    predictions = model_of_positions(values, categorical=["a"]).predict(
        {"a": value} for value in values
    )
    assert predictions == pytest.approx(range(len(values)), abs=0.3)


def test_a_whole_number_is_one_category_however_it_is_written():
    model = model_of_positions([6, 7, 8], categorical=["a"])
    assert len(set(model.predict({"a": value} for value in (7, 7.0, "7", "7.0", " 7")))) == 1
    assert model.predict_one({"a": "7.0"}) == pytest.approx(1, abs=0.1)


def test_the_same_value_in_two_fields_is_two_features():
    events = [{"a": "x", "y": 1}, {"b": "x", "y": 0}] * 200
    model = Learned(make_config(categorical=["a", "b"]), events).model
    assert model.predict_one({"a": "x"}) > 0.9 > 0.1 > model.predict_one({"b": "x"})


@pytest.mark.parametrize(("model", "tolerance"), [({"rate": 0.1}, 0), ({}, 0.01)])
def test_saving_and_loading_gives_the_same_weights_as_never_stopping(tmp_path, model, tolerance):
    """Tuned rates go by the weights of a delay ago too, which a file does not hold."""
    events, config = clicks(9000), make_config(model=model, numeric=["price"], categorical=["shop"])
    save_state(Learned(config, events[:4321]).state, tmp_path / "model")
    resumed = Learned(config, events[4321:], seed=load_state(tmp_path / "model"))
    assert np.abs(resumed.weights - Learned(config, events).weights).max() <= tolerance


def test_text_in_a_number_is_named():
    learned = Learned(CLICKS, [*clicks(100), {"price": "cheap", "y": 1}])
    assert [reject.message for reject in learned.rejects] == ['"price" is not a number']
    with pytest.raises(DataError, match='event 1: "price" is not a number'):
        learned.model.predict([{"price": 1}, {"price": "cheap"}])
