"""What holds for every family with every loss."""

import itertools

import numpy as np
import pyarrow as pa
import pytest

from streamgrad import load
from streamgrad.errors import DataError
from streamgrad.learners.families import FAMILIES
from streamgrad.learners.losses import LOSSES
from streamgrad.learners.losses.link import prediction_from
from streamgrad.learners.scoring import as_answers
from streamgrad.model.file import save_state
from streamgrad.protocol.warm_up import WARM_UP_EVENTS
from streamgrad.reports.evaluation import evaluate
from streamgrad.reports.status import status_of
from testbed.learning import Learned, clicks, log_loss, make_config, outcomes_for
from tests.support.files import predictions, save

PAIRINGS = [*itertools.product(FAMILIES, LOSSES), ("toy", "logistic"), ("toy", "squared")]


@pytest.fixture(params=PAIRINGS, ids="-".join)
def config(request, toy_family):
    model = dict(zip(("family", "loss"), request.param, strict=True))
    model |= {"quantile": 0.5} if model["loss"] == "quantile" else {}
    return make_config(model=model, numeric=["price", "late"], categorical=["shop"])


def events_of(count, seed=0):
    """One of the numbers starts after the warm-up."""
    return [
        e | {"late": e["price"] if n > 2100 else None} for n, e in enumerate(clicks(count, seed))
    ]


def test_it_learns(config):
    for workers in (1, 4):
        state = Learned(config, events_of(5000), workers).state
        report = evaluate(state.loss, state.link, outcomes_for(state, events_of(3000, seed=1)))
        cost = next(iter(report["baseline"]))
        assert report[cost] < 0.95 * report["baseline"][cost]
        assert status_of(state, {})["convergence"] in ("improving", "converged", "noisy")


@pytest.mark.parametrize("known", [2, 11, 700, 2500])
def test_no_prediction_depends_on_its_own_label_or_on_later_events(config, known):
    if config.model.loss == "multiclass" and known < WARM_UP_EVENTS:
        pytest.skip("the warm-up knows its classes, and their order, from the start")
    events = events_of(known + 300)
    others = [e | {"price": e["price"] * 9} for e in events_of(len(events), seed=1)[known + 1 :]]
    changed = [*events[:known], events[known] | {"y": 1 - events[known]["y"]}, *others]
    first, second = (Learned(config, stream).predictions for stream in (events, changed))
    assert np.array_equal(first[: known + 1], second[: known + 1])
    assert not np.array_equal(first[known + 1 : known + 9], second[known + 1 : known + 9])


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
    assert np.ravel(expected[-1])[0] == pytest.approx(
        Learned(config, events).predictions[-1], rel=1e-6
    )
    assert list(map(model.predict_one, asked)) == as_answers(expected, model.classes)
    assert np.array_equal(model.predict(pa.Table.from_pylist(asked)), expected)
    assert np.array_equal(predictions(model, save(tmp_path / "rows.csv", asked)), expected)
    link, total = model.state.link, sum(model.explain(asked[0]).values())
    if model.classes:
        assert np.exp(total) == pytest.approx(expected[0].max())
        with pytest.raises(DataError, match="use /predict"):
            model.rank({}, asked)
        return
    ranked = model.rank({}, asked, k=300, explore=0).results
    assert [result.prediction for result in ranked] == sorted(expected, reverse=True)
    size = model.state.loss.total_size(link)
    assert prediction_from.py_func(link, (total - link.centre) / size) == pytest.approx(expected[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_many_workers_give_a_model_as_good_as_one_does(family):
    config = make_config(model={"family": family}, numeric=["price"], categorical=["shop"])
    one, many = (Learned(config, clicks(30_000), workers).model for workers in (1, 32))
    assert log_loss(many, clicks(10_000, 1)) < 1.01 * log_loss(one, clicks(10_000, 1))
    assert all(np.abs(block).max() <= 1e4 for block in many.state.parameters.values.values())
