"""What is said of the cost curve."""

from random import Random

import pytest

from streamgrad.reports.status import status_of
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import streamgrad
from tests.support.inference import saved
from tests.support.streams import wide_clicks

CLICKS = make_config(numeric=["price"], categorical=["shop"])


@pytest.mark.parametrize(
    ("verdict", "events", "config"),
    [
        ("noisy", lambda: clicks(1200), CLICKS),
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


CLICKS = make_config(numeric=["price"], categorical=["shop"])


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_model_that_is_no_better_than_a_constant_is_called_that(tmp_path, solver):
    noise = [row | {"y": Random(n).randrange(2)} for n, row in enumerate(clicks(6000))]
    options = ["--label", "y", "--solver", solver, "-o", tmp_path / "m"]
    for rows in (noise, clicks(6000)):
        said = streamgrad("train", saved(tmp_path / "d.csv", rows), *options)
        assert ("o better than a constant" in said) == (rows is noise)


def test_one_class_and_a_short_last_block_are_put_plainly():
    steady = status_of(Learned(CLICKS, [row | {"y": 0} for row in clicks(3000)]).state, {})
    assert steady["advice"].startswith("The label has shown only one class, the negative one")
    assert str(steady["baseline_loss"]) == "0.0"
    rows = clicks(3002)
    rows[5]["y"] = rows[2500]["y"] = None
    for count in (3001, 3002, 3003):
        advice = status_of(Learned(CLICKS, [*rows, rows[0]][:count]).state, {})["advice"]
        assert "over the last 1," in advice or "over the last 99" in advice
