import numpy as np
import pytest

from streamgrad.reports.inspection import describe_model
from testbed.learning import Learned, clicks, log_loss, make_config, rows_of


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


def default_method(x, labels, rate):
    """The formula in docs/reference/learning.md, for the logistic loss."""
    weights, squares = np.zeros((2, x.shape[1]))
    for row, label in zip(x, labels, strict=True):
        prediction = 1 / (1 + np.exp(-weights @ row))
        gradient = prediction - label
        curvature = max(prediction * (1 - prediction), 0.2 * abs(gradient), 0.001)
        emphases = np.append(4.0, np.ones(len(row) - 1))  # the intercept counts as twice its size
        squares = np.minimum(squares + emphases * (gradient * row) ** 2, 1000)
        rates = rate * emphases / np.sqrt(squares + 0.1)
        weights -= rates * gradient * row / (1 + curvature * rates @ row**2)
    return weights


def test_the_default_method_matches_numpy():
    random = np.random.default_rng(0)
    x = random.normal(size=(5000, 3)) * (random.random((5000, 3)) < 0.7)
    y = (x @ [1, -2, 0.5] + 1 > random.logistic(size=len(x))) * 1.0
    config = make_config(model={"rate": 0.3, "scaling": False}, linear=["a", "b", "c"])
    learned = Learned(config, rows_of(a=x[:, 0], b=x[:, 1], c=x[:, 2], y=y), batch_events=333)
    expected = default_method(np.column_stack([np.ones(len(x)), x]), y, 0.3)
    assert learned.weights[:4] == pytest.approx(expected, abs=1e-4)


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
