"""Classes, counts and quantiles."""

import json

import numpy as np
import pytest
from sklearn import linear_model

from streamgrad.events.reasons import MAX_CLASSES
from streamgrad.learners.families import FAMILIES
from streamgrad.protocol.guard import LABELS_COLLAPSED
from testbed.guarded import Guarded
from testbed.learning import Learned, make_config, mean_cost, outcomes_for, rows_of
from testbed.pipeline import report, streamgrad
from tests.support.batch import Solved
from tests.support.inference import saved

each_family = pytest.mark.parametrize("family", FAMILIES)


def animals(count, seed=0, names=("cat", "dog", "eel")):
    random = np.random.default_rng(seed)
    x, place = random.normal(size=count), random.integers(4, size=count)
    totals = np.outer(x, np.linspace(-2, 2, len(names))) + 2 * (
        place[:, None] == np.arange(len(names))
    )
    chosen = (totals + random.gumbel(size=totals.shape)).argmax(axis=1)
    return rows_of(x=x, place=place, y=np.array(names)[chosen])


def claims(count, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    x, years = random.normal(size=count), scale * random.uniform(0.1, 2, count)
    return rows_of(x=x, years=years, y=random.poisson(0.2 * years * np.exp(0.7 * x)))


def prices(count, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    x = random.normal(size=count)
    return rows_of(x=x, y=500 + 100 * x + noise * 30 * np.exp(x / 3) * random.normal(size=count))


def classes_config(family="linear", **model):
    return make_config(
        model={"family": family, "loss": "multiclass"} | model, numeric=["x"], categorical=["place"]
    )


def counts_config(family="linear"):
    return make_config({"exposure": "years"}, {"family": family, "loss": "poisson"}, numeric=["x"])


@each_family
@pytest.mark.parametrize("workers", [1, 3])
def test_a_class_may_first_come_in_mid_stream(family, workers):
    four = ("cat", "dog", "eel", "fox")
    learned = Learned(classes_config(family), animals(5000) + animals(15_000, 1, four), workers)
    assert learned.state.head.total("learned") == 20_000
    assert learned.model.classes[3] == "fox" and sorted(learned.model.classes) == list(four)
    control, later = (
        Learned(classes_config(family), animals(15_000, 1, four)),
        animals(5000, 2, four),
    )
    assert mean_cost(learned.state, later) < 1.02 * mean_cost(control.state, later)
    assert learned.model.predict(later).sum(axis=1) == pytest.approx(1)


@each_family
def test_a_class_that_comes_once_gets_little_chance_and_spellings_are_one_class(family):
    events = animals(8000)
    events[100]["y"], events[7000]["y"], events[7999]["y"] = " CAT", "Dog", "typo"
    model = Learned(classes_config(family), events).model
    assert len(model.classes) == 4
    assert model.predict(animals(500, 1))[:, 3].mean() < 0.01


@pytest.mark.parametrize("scaling", [True, False])
def test_classes_past_the_limit_are_rejected(scaling):
    events = animals(2500) + [e | {"y": f"id{n}"} for n, e in enumerate(animals(200))]
    learned = Learned(classes_config(scaling=scaling), events)
    assert len(learned.model.classes) == MAX_CLASSES
    assert learned.state.head.rejects == {"too_many_classes": 203 - MAX_CLASSES}


@each_family
@pytest.mark.parametrize("scale", [1, 1000])
def test_a_count_grows_with_its_exposure(family, scale):
    model = Learned(counts_config(family), claims(20_000, scale=scale)).model
    for x in (-1, 0, 1.5):
        rate, double = model.predict([{"x": x}, {"x": x, "years": 2}])
        assert double == pytest.approx(2 * rate)
        assert rate == pytest.approx(0.2 * np.exp(0.7 * x), rel=0.15)
    assert model.predict_one({"x": 0, "years": 0}) == pytest.approx(0, abs=1e-9)


def test_bad_counts_and_exposures_are_named():
    bad = [{"x": 0, "y": -1}, {"x": 0, "y": 1, "years": 0}, {"x": 0, "y": 1, "years": "long"}]
    reasons = [reject.reason for reject in Learned(counts_config(), claims(100) + bad).rejects]
    assert reasons == ["not_a_count", "bad_exposure", "bad_exposure"]


@each_family
@pytest.mark.parametrize(("quantile", "noise"), [(0.9, 1.0), (0.1, 1.0), (0.9, 0.03)])
def test_a_quantile_covers_its_share_of_later_labels(family, quantile, noise):
    config = make_config(
        model={"family": family, "loss": "quantile", "quantile": quantile}, numeric=["x"]
    )
    outcomes = outcomes_for(
        Learned(config, prices(20_000, 0, noise)).state, prices(10_000, 1, noise)
    )
    assert (outcomes.labels <= outcomes.predictions).mean() == pytest.approx(quantile, abs=0.025)


@each_family
@pytest.mark.parametrize(
    ("config_of", "events_of"), [(classes_config, animals), (counts_config, claims)]
)
def test_the_guard_holds_only_when_the_labels_break(family, config_of, events_of):
    guarded = Guarded(config_of(family))
    assert not any(guarded.learn(events_of(30_000)))
    stuck = min(event["y"] for event in events_of(100))
    assert (
        guarded.learn([event | {"y": stuck} for event in events_of(6000, 1)])[-1]
        == LABELS_COLLAPSED
    )


@pytest.mark.parametrize("solver", ["lbfgs", "gd"])
def test_batch_fits_are_scikit_learns(solver):
    def fitted(events, label=None, **model):
        return Solved(make_config(label, model | {"l2": 1e-9}, linear=["x"]), events, solver).model

    def columns(events, *names):
        return (np.array([event[name] for event in events]) for name in names)

    x, y = columns(events := sorted(animals(3000), key=lambda event: event["y"]), "x", "y")
    model, peer = (
        fitted(events, loss="multiclass"),
        linear_model.LogisticRegression(C=1e9, tol=1e-9),
    )
    found = model.predict(events)[:, np.argsort(model.classes)]
    assert found == pytest.approx(peer.fit(x[:, None], y).predict_proba(x[:, None]), abs=1e-3)
    x, years, y = columns(events := claims(3000), "x", "years", "y")
    peer = linear_model.PoissonRegressor(alpha=0, tol=1e-9).fit(x[:, None], y / years, years)
    found = fitted(events, {"exposure": "years"}, loss="poisson").predict(events)
    assert found == pytest.approx(years * peer.predict(x[:, None]), rel=1e-3)
    x, y = columns(events := prices(1500), "x", "y")
    peer = linear_model.QuantileRegressor(quantile=0.9, alpha=0).fit(x[:, None], y)
    found = fitted(events, loss="quantile", quantile=0.9).predict(events)
    assert found == pytest.approx(peer.predict(x[:, None]), abs=3)


def test_every_command_takes_classes(tmp_path):
    data, model = saved(tmp_path / "d.csv", animals(4000)), tmp_path / "m"
    options = ["--label", "y", "-o", model, "--predictions", tmp_path / "p"]
    status = report("train", data, *options)
    assert status["served_loss"] < 0.8 * status["recent_baseline_loss"] < 1
    for text in (streamgrad("predict", model, data), (tmp_path / "p").read_text()):
        lines = list(map(json.loads, text.splitlines()))
        assert len(lines) == 4000 and sorted(lines[0]) == ["cat", "dog", "eel"]
    assert report("evaluate", model, data, "--plot", tmp_path / "e.png")["accuracy"] > 0.7
    assert "class cat" in streamgrad("inspect", model, data, "--row", 1)
    assert "log-odds of y = " in streamgrad("inspect", model)
    assert report("tune", data, "--label", "y", "--solver=lbfgs", "--grid=l2=0.001,1")["best"] == {
        "l2": 0.001
    }
    assert len(report("curve", data, "--label", "y", "--points=2")["points"]) == 2
