import json
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from streamgrad.errors import DataError
from streamgrad.model.file import load_state, save_state
from streamgrad.reports.inspection import describe_model
from streamgrad.training.batch import chunks, descent
from testbed.learning import Learned, log_loss, make_config, rows_of
from testbed.pipeline import FLIGHT_ROWS, FLIGHTS, report, streamgrad
from tests.support.batch import (
    Solved,
    column,
    design_matrix,
    mixed_config,
    mixed_events,
    problem_of,
)

SQUARED = {"loss": "squared"}
FITS = [("exact", "squared"), ("lbfgs", "squared"), ("lbfgs", "logistic"), ("gd", "logistic")]


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CELLS_A_CHUNK", 1)


def linear_fit(columns, labels, solver="exact", model=SQUARED, **options):
    """The intercept and the coefficients, as `inspect` shows them."""
    config = make_config(model=model, linear=list(columns))
    solved = Solved(config, rows_of(**columns, y=labels), solver, **options)
    assert solved.status["learned"] == len(labels)
    shown = describe_model(solved.state, top=0)
    return [shown["intercept"], *(shown["weights"][name] for name in columns)]


def rational_least_squares(columns, labels):
    rows = [[1, *map(Fraction, row)] for row in zip(*columns.values(), labels, strict=True)]
    size = len(rows[0]) - 1
    system = [[sum(r[i] * r[j] for r in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        pivot = [Fraction(value) / system[i][i] for value in system[i]]
        system = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in system]
        system[i] = pivot
    return [float(row[-1]) for row in system]


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_the_gradient_is_the_textbooks_for_any_number_of_shards(loss):
    config, events = mixed_config(loss), mixed_events(3000, loss)
    model = Solved(config, events, "lbfgs").model
    link, shares = model.state.link, column(events, "w")
    labels = (column(events, "y") - link.centre) / link.spread
    for shards in (1, 4, 16):
        with problem_of(config, events, "lbfgs", workers=shards) as problem:
            costs = problem.sums
            assert len(costs.shards.dealt(costs.shards.count)) == shards
            weights = np.cos(costs.columns)
            point = costs.at(weights, np.zeros(len(weights)))
        x = design_matrix(model, events)[:, costs.columns]
        sums = x @ weights
        errors = (expit(sums) if loss == "logistic" else sums) - labels
        each = np.logaddexp(0, sums) - labels * sums if loss == "logistic" else errors**2 / 2
        assert point.gradient == pytest.approx(x.T @ (shares * errors) / shares.sum(), abs=1e-13)
        assert point.cost == pytest.approx(np.average(each, weights=shares), rel=1e-13)


@pytest.mark.parametrize(("solver", "loss"), FITS)
def test_solutions_are_equal_for_1_4_and_16_shards(solver, loss):
    config, events = mixed_config(loss), mixed_events(3000, loss)
    one, *others = (
        Solved(config, events, solver, workers=n).state.feature_weights for n in (1, 4, 16)
    )
    assert np.abs(one).max() > 0.1
    assert np.abs(others - one).max() < 1e-11


@pytest.mark.parametrize("common", [1000, 5])
@pytest.mark.parametrize(("solver", "loss"), FITS)
def test_the_optimum_is_scikit_learns(solver, loss, common, monkeypatch):
    monkeypatch.setattr(descent, "_COMMON_FEATURES", common)
    monkeypatch.setattr(descent, "_FEWEST_SAMPLED_ROWS", 1000)
    l2, events = 1e-2, mixed_events(3000, loss)
    solved = Solved(mixed_config(loss, l2), events, solver, tolerance=1e-14)
    used, weights = np.sort(solved.solution.columns)[1:], column(events, "w")
    x, strength = design_matrix(solved.model, events)[:, used].toarray(), l2 * weights.sum()
    peer = Ridge(strength, solver="svd")
    if loss == "logistic":
        peer = LogisticRegression(C=1 / strength, solver="newton-cholesky", tol=1e-13)
    peer.fit(x, column(events, "y"), weights)
    spread = solved.state.link.spread
    assert solved.solution.converged
    closeness = 1e-11 if solver == "exact" else 1e-5
    assert solved.state.feature_weights[used] == pytest.approx(
        peer.coef_.ravel() / spread, abs=closeness
    )
    expected = peer.predict(x) if loss == "squared" else peer.predict_proba(x)[:, 1]
    assert solved.model.predict(events) == pytest.approx(expected, rel=10 * closeness)


def test_gd_with_a_rate_takes_the_textbooks_steps():
    events = mixed_events(500, "logistic")
    config = make_config(model={"rate": 0.5, "l2": 0.1}, linear=["size"], categorical=["shop"])
    solved = Solved(config, events, "gd", iterations=7, workers=4)
    used = np.sort(solved.solution.columns)
    x, weights = design_matrix(solved.model, events)[:, used], np.zeros(len(used))
    for _ in range(7):
        gradient = x.T @ (expit(x @ weights) - column(events, "y")) / len(events)
        weights -= 0.5 * (gradient + 0.1 * weights * (used > 0))
    assert solved.state.feature_weights[used] == pytest.approx(weights, abs=1e-14)
    assert "Not converged after 7" in solved.status["advice"]


@pytest.mark.parametrize("noise", [0, 0.01, 100])
def test_ill_conditioned_polynomials_are_solved_to_six_digits_or_refused(noise):
    random, solved = np.random.default_rng(1), []
    x = random.uniform(-9, -3, 60)
    for degree in (3, 6, 8, 10, 12, 16):
        columns = {f"x{power}": (x**power).tolist() for power in range(1, degree + 1)}
        labels = (np.sin(x) + noise * random.normal(size=len(x))).tolist()
        try:
            found = linear_fit(columns, labels)
        except DataError as error:
            assert "linear combination of other features" in str(error)
            continue
        solved.append(degree)
        assert found == pytest.approx(rational_least_squares(columns, labels), rel=1e-6, abs=0)
    assert 8 in solved
    assert 16 not in solved


@pytest.mark.parametrize("factor", [2, 0.1])
def test_collinear_fields_are_named_and_ridge_takes_them(factor):
    a, other, labels = np.random.default_rng(0).normal(size=(3, 200))
    columns = {"a": a, "other": other, "twin": factor * a + 3}
    with pytest.raises(DataError, match=r'"twin".*raise model\.l2') as refusal:
        linear_fit(columns, labels)
    assert '"other"' not in str(refusal.value)
    _, first, _, twin = linear_fit(columns, labels, model=SQUARED | {"l2": 1e-6})
    assert first == pytest.approx(twin * factor)


@pytest.mark.parametrize("solver", ["exact", "lbfgs"])
def test_tiny_files_and_lines_through_the_origin_are_fitted(solver):
    assert linear_fit({"x": [1, 2, 4]}, [5, 7, 11], solver) == pytest.approx([3, 2])
    x, y = np.arange(60, 71), np.arange(130, 141)
    assert linear_fit({"x": x}, y, solver, intercept=False) == [0, pytest.approx(x @ y / (x @ x))]


def test_a_number_that_varies_late_or_far_or_never_is_fitted_as_it_is():
    random = np.random.default_rng(0)
    late = np.concatenate([np.full(5000, 7.0), random.normal(0, 1e6, 300)])
    far = np.append(random.normal(size=len(late) - 1), 1e9)
    columns = {"far": far, "late": late, "never": np.ones(len(late))}
    found = linear_fit(columns, 1 + 2 * far + 1e-6 * late)
    assert found == pytest.approx([1, 2, 1e-6, 0], rel=1e-8)


def test_exact_refuses_many_features_without_reading_on():
    config = make_config(model=SQUARED, categorical=["user"])
    with pytest.raises(DataError, match=r"up to 2,000 features.*at least 2,\d\d\d.*lbfgs"):
        Solved(config, rows_of(user=range(20_000), y=range(20_000)), "exact", workers=1)


def test_separable_classes_get_finite_weights_and_a_warning(caplog):
    x = np.linspace(-1, 1, 100)
    _, slope = linear_fit({"x": x}, (x > 0).astype(int), "lbfgs", {})
    assert 1 < slope < 20
    assert "separate the classes" in caplog.text


def test_with_no_l2_a_category_seen_once_is_not_memorised():
    events = rows_of(user=range(400), y=[0, 1] * 200)
    solved = Solved(make_config(categorical=["user"]), events, "lbfgs")
    assert 0.3 < log_loss(solved.model, events) < math.log(2)


def test_the_penalty_on_words_is_as_documented():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.zipf(1.3, 12) % 300) for _ in range(600)]
    labels = np.array([("w5 " in text) ^ (random.random() < 0.1) for text in texts], int)
    events = rows_of(text=texts, y=labels)
    solved = Solved(make_config(model={"l2": 0.01}, text=["text"]), events, "lbfgs")
    used = np.sort(solved.solution.columns)[1:]
    x = design_matrix(solved.model, events)[:, used].toarray()
    positives, negatives, share = labels @ x, (1 - labels) @ x, labels.mean()
    rarity = (1 + np.log(601 / (positives + negatives + 1))) / 5
    leaning = np.log((1 + positives / share) / (1 + negatives / (1 - share)))
    x *= rarity**1.5 * (1 + abs(leaning)) / 2
    peer = LogisticRegression(C=1 / 6, solver="newton-cholesky", tol=1e-12).fit(x, labels)
    assert solved.model.predict(events) == pytest.approx(peer.predict_proba(x)[:, 1], abs=1e-4)


@pytest.mark.parametrize(
    ("solver", "model", "labels", "message"),
    [
        ("lbfgs", {}, [1] * 20, "all 20 usable rows are positive"),
        ("lbfgs", {}, [None] * 20, 'can be learned: the events, row 1: the label "y" is missing'),
        ("exact", SQUARED, [*range(19), 1e308], "too large to square"),
        ("lbfgs", SQUARED, [*range(19), 1e308], "too large to square"),
        ("gd", SQUARED | {"rate": 50}, range(20), "lower the rate"),
    ],
)
def test_what_cannot_be_fitted_says_why(solver, model, labels, message):
    with pytest.raises(DataError, match=message):
        Solved(make_config(model=model, linear=["x"]), rows_of(x=range(20), y=labels), solver)


def test_bad_rows_are_counted_and_change_nothing():
    config, events = mixed_config("squared"), mixed_events(3000, "squared")
    bad = [events[0] | {"size": "wide"}, events[0] | {"y": None}]
    clean = Solved(config, events, "exact")
    dirty = Solved(config, [*events[:50], *bad, *events[50:], *bad], "exact")
    assert dirty.status["rejects"] == {"no_label": 2, "not_a_number": 2}
    assert (dirty.status["learned"], dirty.status["rejected"]) == (3000, 4)
    assert np.abs(dirty.state.feature_weights - clean.state.feature_weights).max() < 1e-13


@pytest.mark.parametrize("workers", [1, 4])
@pytest.mark.parametrize(("solver", "loss"), [("exact", "squared"), ("lbfgs", "logistic")])
def test_online_learning_goes_on_from_a_batch_fit_without_a_bump(solver, loss, workers, tmp_path):
    config, later = mixed_config(loss, 0), mixed_events(1500, loss, seed=1)
    solved = Solved(config, mixed_events(20_000, loss), solver)
    save_state(solved.state, tmp_path / "model")
    seeded = Learned(config, later, workers, seed=load_state(tmp_path / "model"))
    frozen = np.mean((solved.model.predict(later) - column(later, "y")) ** 2)
    frozen = log_loss(solved.model, later) if loss == "logistic" else frozen
    assert seeded.predictions[0] == pytest.approx(solved.model.predict_one(later[0]), rel=1e-5)
    assert (seeded.weights != solved.state.feature_weights).any()
    assert seeded.costs.mean() < 1.01 * frozen
    assert Learned(config, later, workers).costs.mean() > 1.03 * frozen


def test_the_command_trains_on_a_pipe_and_reports_the_loss_that_evaluate_finds(tmp_path):
    config, model = tmp_path / "config.toml", tmp_path / "model"
    config.write_text(streamgrad("init", FLIGHTS, "--label", "y"))
    with FLIGHTS.open("rb") as pipe:
        flags = ["--solver", "lbfgs", "--json", "--plot", tmp_path / "fit.png"]
        status = json.loads(streamgrad("train", "-", "-c", config, "-o", model, *flags, stdin=pipe))
    assert (status["learned"], status["convergence"]) == (FLIGHT_ROWS, "converged")
    assert status["loss"] == pytest.approx(report("evaluate", model, FLIGHTS)["log_loss"])
    assert any("=" in name for name in report("inspect", model)["weights"])
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")
    refusal = streamgrad("train", FLIGHTS, "-c", config, "-o", model, "--solver=exact", fails=True)
    assert "takes --solver lbfgs" in refusal
