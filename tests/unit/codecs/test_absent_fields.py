"""A wrong name never loses a field without a word."""

import pyarrow as pa
import pytest

from streamgrad import DataError
from streamgrad.model.file import save_state
from streamgrad.reports.status import status_of
from streamgrad.training.online.train import train
from testbed.learning import Learned, clicks, make_config
from tests.support.files import save
from tests.support.inference import inferred, trained
from tests.support.serving import Server

CLICKS = make_config(numeric=["price"], categorical=["shop"])


@pytest.mark.parametrize(
    ("named", "near"), [("Price", "price"), ("prise", "price"), ("a.price", "price")]
)
def test_a_field_that_never_comes_is_an_error_that_names_its_near_match(tmp_path, named, near):
    data = save(tmp_path / "d.jsonl", clicks(100))
    with pytest.raises(DataError, match=f'has "{named}"; did you mean "{near}"'):
        train(make_config(numeric=[named], categorical=["shop"]), data)


def test_a_field_that_is_always_null_or_has_no_near_match_is_missing(tmp_path, caplog):
    data = save(tmp_path / "d.jsonl", [row | {"prices": None} for row in clicks(12_000)])
    state = train(make_config(numeric=["prices", "weight"], categorical=["shop"]), data)
    assert 'No event has "weight"' in caplog.text
    assert status_of(state, {})["empty_fields"] == ["prices", "weight"]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({}, r'none of the model\'s fields \("price", "shop"\)'),
        ({"cost": 5, "shops": 1, "y": 1}, 'it has "shops": did you mean "shop"'),
        ({"order": {"price": 5}}, 'it has "order.price": did you mean "price"'),
        ({"Price": 5, "shop": 1}, 'has "Price" where the model reads "price"'),
    ],
)
def test_an_event_without_the_models_fields_gets_an_error_by_every_route(event, message):
    model = Learned(CLICKS, clicks(100)).model
    routes = [model.predict_one, model.explain, lambda e: model.predict([e])]
    routes += [lambda e: model.rank({}, [e, e]), lambda e: model.predict(pa.Table.from_pylist([e]))]
    for route in routes:
        with pytest.raises(DataError, match=message):
            route(event)


def test_an_event_that_names_a_field_is_scored_though_it_has_no_value():
    model = Learned(CLICKS, clicks(100)).model
    events = [{"price": None}, {"shop": []}, {"price": "NA", "Price": 5}]
    assert len({*map(model.predict_one, events), *model.predict(events)}) == 1
    assert len(model.rank({"shop": 1}, [{"price": 1}, {"id": 2}]).results) == 2


def test_a_server_refuses_such_events_and_names_a_field_that_vanishes(tmp_path):
    save_state(Learned(CLICKS, clicks(2000)).state, path := tmp_path / "model")
    with Server(tmp_path, "--model", path) as server:
        status, answer = server.send("/predict", {"events": [{"price": 1}, {"prise": 1}]})
        assert (status, answer["field"]) == (422, "events[1]")
        assert 'did you mean "price"' in answer["error"]
        assert server.ask("/healthz")["vanished_fields"] == []
        for _ in range(130):
            server.ask("/predict", {"events": [{"shop": 1}]})
        assert 'The latest requests lack "price"' in server.log_path.read_text()
        assert 'streamgrad_field_vanished{field="price"} 1' in server.ask("/metrics")
        server.ask("/predict", {"events": [{"shop": 1, "price": 2}]})
        assert server.ask("/healthz")["vanished_fields"] == []


def test_a_label_that_leaves_false_out_gives_no_model_of_one_class(tmp_path):
    rows = [row if row["y"] else {"price": row["price"], "shop": 1} for row in clicks(500)]
    data = save(tmp_path / "d.jsonl", rows)
    for attempt in (lambda: inferred(*data.paths), lambda: train(CLICKS, data)):
        with pytest.raises(DataError, match="--label 'y != null'"):
            attempt()
    assert trained(*data.paths, label="y != null").state.head.total("learned") == 500
