"""What holds for every family with every loss."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from streamgrad import load
from streamgrad.learners.families import FAMILIES
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.link import prediction_from
from streamgrad.model.file import save_state
from streamgrad.reports.evaluation import evaluate
from testbed.learning import Learned, clicks, log_loss, make_config
from tests.support.files import predictions, save


@pytest.fixture(params=itertools.product([*FAMILIES, "toy"], LOSSES), ids="-".join)
def config(request, toy_family):
    model = dict(zip(("family", "loss"), request.param, strict=True))
    return make_config(model=model, numeric=["price", "late"], categorical=["shop"])


def events_of(count, seed=0):
    """One of the numbers starts after the warm-up."""
    return [
        e | {"late": e["price"] if n > 2100 else None} for n, e in enumerate(clicks(count, seed))
    ]


def test_it_learns(config):
    loss, later = LOSSES[config.model.loss], events_of(3000, seed=1)
    labels = np.array([event["y"] for event in later], float)
    for workers in (1, 4):
        predictions = Learned(config, events_of(5000), workers).model.predict(later)
        report = evaluate(loss, labels, predictions, np.ones(len(labels)))
        cost = next(iter(report["baseline"]))
        assert report[cost] < 0.95 * report["baseline"][cost]


@pytest.mark.parametrize("known", [2, 11, 700, 2500])
def test_no_prediction_depends_on_its_own_label_or_on_later_events(config, known):
    events = events_of(known + 300)
    others = [e | {"price": e["price"] * 9} for e in events_of(len(events), seed=1)[known + 1 :]]
    changed = [*events[:known], events[known] | {"y": 1 - events[known]["y"]}, *others]
    first, second = (Learned(config, stream).predictions for stream in (events, changed))
    assert np.array_equal(first[: known + 1], second[: known + 1])
    assert first[known + 1] != second[known + 1]


def test_how_events_are_batched_changes_nothing(config):
    whole, ragged = (Learned(config, events_of(4500), batch_events=size) for size in (4500, 77))
    assert np.array_equal(whole.predictions, ragged.predictions)


def test_saving_and_loading_change_nothing(config, tmp_path):
    learned, more = Learned(config, events_of(3500)), events_of(500, seed=1)
    save_state(learned.state, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert np.array_equal(loaded.predict(more), learned.model.predict(more))
    first, second = (Learned(config, more, seed=state) for state in (learned.state, loaded.state))
    assert np.array_equal(first.predictions, second.predictions)
    assert not np.array_equal(first.predictions, Learned(config, more).predictions)


def test_every_route_scores_alike(config, tmp_path):
    events = events_of(3501)
    model, asked = Learned(config, events[:-1]).model, events[-300:]
    expected = model.predict(asked)
    assert expected[-1] == Learned(config, events).predictions[-1]
    assert list(map(model.predict_one, asked)) == expected.tolist()
    assert np.array_equal(model.predict(pa.Table.from_pylist(asked)), expected)
    assert np.array_equal(predictions(model, save(tmp_path / "rows.csv", asked)), expected)
    ranked = model.rank({}, asked, k=300, explore=0).results
    assert [result.prediction for result in ranked] == sorted(expected, reverse=True)
    link, total = model.state.link, sum(model.explain(asked[0]).values())
    explained = prediction_from.py_func(link, (total - link.centre) / link.spread)
    assert explained == pytest.approx(expected[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_many_workers_give_a_model_as_good_as_one_does(family):
    config = make_config(model={"family": family}, numeric=["price"], categorical=["shop"])
    one, many = (Learned(config, clicks(30_000), workers).model for workers in (1, 32))
    assert log_loss(many, clicks(10_000, 1)) < 1.01 * log_loss(one, clicks(10_000, 1))
    assert all(np.abs(block).max() <= 1e4 for block in many.state.parameters.values.values())
