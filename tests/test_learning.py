import numpy as np
import pytest

from streamgrad.model.merge import merge_parts
from streamgrad.reports.inspection import describe_model
from streamgrad.reports.status import status_of
from tests.learning import Learned, clicks, log_loss, make_config, rows_of

CLICKS = make_config(numeric=["price"], categorical=["shop"])


def textbook(x, y, loss, rate_at, batch_size, l2=0.0):
    x, weights = np.column_stack([np.ones(len(x)), x]), np.zeros(x.shape[1] + 1)
    for t, start in enumerate(range(0, len(x), batch_size)):
        batch, labels = x[start : start + batch_size], y[start : start + batch_size]
        sums = batch @ weights
        errors = (1 / (1 + np.exp(-sums)) if loss == "logistic" else sums) - labels
        penalty = l2 * np.append(0, weights[1:])
        weights -= rate_at(t) * (batch.T @ errors / len(batch) + penalty)
    return weights


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize(("batch_size", "l2"), [(1, 0.0), (7, 0.0), (1, 0.1), (64, 0.1)])
@pytest.mark.parametrize(
    ("schedule", "rate_at"),
    [
        ({"schedule": "constant", "rate": 0.02}, lambda t: 0.02),
        ({"schedule": "decay", "c1": 5, "c2": 100}, lambda t: 5 / (t + 100)),
    ],
)
def test_textbook_methods_match_numpy(schedule, rate_at, batch_size, l2, loss):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 3))
    y = x @ [1, -2, 0.5] + 1 + random.normal(size=len(x))
    y = (y > 0) * 1.0 if loss == "logistic" else y
    model = schedule | {"loss": loss, "scaling": False, "batch_size": batch_size, "l2": l2}
    config = make_config(model=model, linear=["a", "b", "c"])
    learned = Learned(config, rows_of(a=x[:, 0], b=x[:, 1], c=x[:, 2], y=y), batch_events=333)
    assert learned.weights[:4] == pytest.approx(
        textbook(x, y, loss, rate_at, batch_size, l2), abs=2e-5
    )


def test_how_events_are_batched_changes_nothing():
    config = make_config(numeric=["price", "late"], categorical=["shop"])
    events = [e | ({"late": e["price"]} if n > 2500 else {}) for n, e in enumerate(clicks(6000))]
    whole, ragged = (
        Learned(config, events, batch_events=6000),
        Learned(config, events, batch_events=77),
    )
    assert np.array_equal(whole.predictions, ragged.predictions)


@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("known", [2, 11, 700, 2500])
def test_no_prediction_depends_on_its_own_label_or_on_later_events(known, loss):
    config, events = (
        make_config(model={"loss": loss}, numeric=["price"], categorical=["shop"]),
        clicks(3000),
    )
    others = [e | {"price": e["price"] * 9} for e in clicks(3000, seed=1)[known + 1 :]]
    changed = [*events[:known], events[known] | {"y": 1 - events[known]["y"]}, *others]
    first, second = (
        Learned(config, stream).predictions[: known + 1] for stream in (events, changed)
    )
    assert np.array_equal(first, second)


def test_a_saved_model_predicts_what_the_worker_would_have():
    events = clicks(3001)
    expected = Learned(CLICKS, events).predictions[-1]
    assert Learned(CLICKS, events[:-1]).model.predict_one(events[-1]) == expected


def wide_clicks(count, seed):
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(5, 500))
    values = np.minimum(random.zipf(1.2, (5, count)), 500) - 1
    chances = 1 / (1 + np.exp(-np.take_along_axis(effects, values, 1).sum(0)))
    return rows_of(**dict(zip("abcde", values, strict=True)), y=random.random(count) < chances)


def test_many_workers_learn_as_well_as_one_and_plain_averaging_does_not():
    events, held_out = wide_clicks(30_000, seed=1), wide_clicks(20_000, seed=2)

    def loss(workers, merge="weighted"):
        config = make_config(model={"merge": merge}, categorical=list("abcde"))
        return log_loss(Learned(config, events, workers).model, held_out)

    alone = loss(1)
    assert loss(4) < 1.01 * alone and loss(16) < 1.02 * alone and loss(64) < 1.05 * alone
    assert loss(16, "mean") > 1.02 * alone
    assert loss(1, "mean") == alone


def test_many_near_constant_features_do_not_make_many_workers_diverge():
    random, names = np.random.default_rng(0), [f"f{n}" for n in range(200)]
    columns = {name: random.random(20_000) < 0.98 for name in names}
    events = rows_of(**columns, y=random.random(20_000) < 0.3)
    assert (
        log_loss(Learned(make_config(categorical=names), events, workers=64).model, events) < 0.63
    )


def test_small_gains_add_up_and_large_ones_average():
    assert merge_parts.py_func(1e-4, 1e-4) == pytest.approx((1, 1), abs=1e-3)
    assert merge_parts.py_func(100.0, 300.0) == pytest.approx((0.25, 0.75))


def test_weights_correct_for_down_sampled_negatives():
    random = np.random.default_rng(0)
    labels = random.random(400_000) < 0.05
    kept = rows_of(y=labels[labels | (random.random(len(labels)) < 0.1)])
    weighted = [event | {"w": 1 if event["y"] else 10} for event in kept]
    by_field = Learned(make_config({"weight": "w"}, categorical=["a"]), weighted)
    by_share = Learned(make_config({"negatives_kept": 0.1}, categorical=["a"]), kept)
    assert by_field.predictions[5000:].mean() == pytest.approx(0.05, rel=0.05)
    assert np.array_equal(by_field.weights, by_share.weights)


@pytest.mark.parametrize("penalty", [{"l1": 0.05}, {"l2": 0.5}])
def test_a_penalty_shrinks_the_weights_of_noise(penalty):
    random = np.random.default_rng(0)
    events = [e | {"noise": int(random.integers(300))} for e in clicks(20_000)]

    def spread_of_noise(model):
        config = make_config(model=model | {"rate": 0.1}, linear=["price"], categorical=["noise"])
        learned = Learned(config, events).model
        assert log_loss(learned, events) < 0.67
        return learned.predict({"noise": noise} for noise in range(300)).std()

    assert spread_of_noise(penalty) < 0.7 * spread_of_noise({})


def test_linear_weights_are_told_in_the_units_of_the_data():
    random = np.random.default_rng(0)
    kilos = random.uniform(100, 900, 20_000)
    events = rows_of(kilos=kilos, y=5000 + 3 * kilos + random.normal(0, 10, len(kilos)))
    model = Learned(make_config(model={"loss": "squared"}, linear=["kilos"]), events).state
    described = describe_model(model, top=5)
    assert (described["intercept"], described["weights"]["kilos"]) == pytest.approx(
        (5000, 3), rel=0.01
    )


@pytest.mark.parametrize(
    ("verdict", "events", "config"),
    [
        ("noisy", lambda: clicks(1500), CLICKS),
        ("converged", lambda: clicks(150_000), CLICKS),
        ("improving", lambda: wide_clicks(20_000, 1), make_config(categorical=list("abcde"))),
        (
            "diverging",
            lambda: clicks(8000),
            make_config(model={"schedule": "constant", "rate": 30}, numeric=["price"]),
        ),
    ],
)
def test_the_verdict_says_where_the_cost_is_going(verdict, events, config):
    assert status_of(Learned(config, events()).state, {})["convergence"] == verdict
