import json
import math
import re
import threading
from collections import Counter
from types import SimpleNamespace

import jsonschema
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamgrad
from streamgrad.config import parse_config
from streamgrad.model.file import save_state
from streamgrad.producers.simulators.search import Search, search_config
from streamgrad.serving.answering import Answerer
from streamgrad.serving.following import Fixed
from streamgrad.serving.requests import PredictRequest
from testbed import pipeline
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import wait_for
from tests.support.serving import Server

CONFIG = parse_config(search_config("shop", "") + "[model]\nbits = 16\n")
ROWS = pa.Table.from_batches(Search().events(5000)).to_pylist()
CONTEXT = {"query": "brio blue", "segment": "thrifty"}
PHONES = [{key: row[key] for key in ("phone", "title", "price")} for row in ROWS[:40]]


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    save_state(Learned(CONFIG, ROWS).state, path := tmp_path_factory.mktemp("model") / "shop.model")
    return path


@pytest.fixture(scope="module")
def model(model_path):
    return streamgrad.load(model_path, seed=0)


@pytest.fixture(scope="module")
def server(model_path):
    with Server(model_path.parent, "--model", model_path) as server:
        yield server


def test_an_event_has_one_number_by_every_way_in(model, model_path, server, tmp_path):
    odd = [{"title": 'é "brio"\n📱', "query": "📱", "clicked": 0}, {"price": "NA", "clicked": 1}]
    odd += [{"schema": None, "payload": ROWS[30]}, {"payload": 1, **ROWS[31]}]
    events = [*ROWS[:20], *odd, {"title": "brio " * 30_000, "query": "brio", "clicked": 1}]
    expected = [model.predict_one(event) for event in events]
    (path := tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert len(set(expected)) > 20
    assert list(map(float, pipeline.streamgrad("predict", model_path, path).split())) == expected
    assert model.predict(events).tolist() == expected
    assert server.ask("/predict", {"events": events}) == {
        "predictions": expected,
        "version": model.version,
    }
    assert server.ask("/predict", {"events": events[:1]})["predictions"] == expected[:1]
    # A worker scores an event before it learns from it, and sums in single precision.
    by_worker = [Learned(CONFIG, [e], seed=model.state).predictions[0] for e in events[-5:]]
    assert by_worker == pytest.approx(expected[-5:], rel=1e-5)


@pytest.mark.parametrize(
    "as_table",
    [
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).astype({"title": "category"}),
        lambda rows: pd.DataFrame(rows).assign(mixed=[1, "a"] * (len(rows) // 2)),
        pl.DataFrame,
        lambda rows: pl.DataFrame(rows).cast({"title": pl.Categorical}),
    ],
)
def test_a_table_is_scored_and_ranked_as_its_dicts_are(model, as_table):
    phones = [*PHONES[1:], PHONES[0] | {"price": None}]
    assert model.predict(as_table(phones)).tolist() == model.predict(phones).tolist()
    assert model.rank(CONTEXT, as_table(phones), explore=0, id="a") == model.rank(
        CONTEXT, phones, explore=0, id="a"
    )


def test_ranking_gives_the_best_candidates_as_if_each_came_first(model, server):
    predictions = model.predict([CONTEXT | phone | {"page_position": 1} for phone in PHONES])
    ranking = model.rank(CONTEXT, PHONES, 5, explore=0, id="a")
    assert [r.index for r in ranking.results] == np.argsort(-predictions, stable=True)[:5].tolist()
    assert [r.prediction for r in ranking.results] == sorted(predictions, reverse=True)[:5]
    request = {"context": CONTEXT, "candidates": PHONES, "k": 5, "explore": 0, "id": "a"}
    assert server.ask("/rank", request) == msgspec.to_builtins(ranking)
    assert server.ask("/rank", {"candidates": []})["results"] == []
    assert len(server.ask("/rank", {"candidates": PHONES[:3]})["results"]) == 3


@pytest.mark.parametrize("cost", [0, 25])
def test_pricing_gives_the_best_expected_margin(cost):
    model = Learned(make_config(numeric=["price"], categorical=["shop"]), clicks(5000)).model
    prices = np.arange(10, 50.5, 0.5)
    gains = (prices - cost) * model.predict([{"shop": 3, "price": price} for price in prices])
    offer = model.price({"shop": 3}, 10, 50, step=0.5, cost=cost, explore=0)
    assert 10 < offer.price < 50
    assert (offer.price, offer.expected) == (prices[gains.argmax()], gains.max())


def test_a_choice_is_made_as_often_as_its_probability_says(model):
    draws, stated, counts = 10_000, {}, Counter()
    for _ in range(draws):
        ranking = model.rank(CONTEXT, PHONES[:3], 2, explore=0.4)
        offer = model.price(CONTEXT, 100, 400, step=100, explore=0.4)
        page = tuple(result.index for result in ranking.results)
        for choice, probability in ((page, ranking.probability), (offer.price, offer.probability)):
            assert stated.setdefault(choice, probability) == probability
            counts[choice] += 1
    assert len(stated) == 6 + 4
    assert sum(stated.values()) == pytest.approx(2)
    for choice, probability in stated.items():
        assert abs(counts[choice] - draws * probability) < 4 * math.sqrt(draws * probability)
    assert model.rank(CONTEXT, PHONES).probability < 1, "it explores by default"


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/predict", b"{", 400, None),
        ("/predict", b"", 400, None),
        ("/predict", b'{"events": [' + b"[" * 100_000, 400, None),
        ("/predict", b'{"events": [{"title": "\xff"}]}', 422, "events[0]"),
        ("/predict", b"[]", 422, None),
        ("/predict", {}, 422, "events"),
        ("/predict", {"events": [], "evnts": 1}, 422, "evnts"),
        ("/predict", {"events": [{"price": 1}, {"price": "dear"}]}, 422, "events[1].price"),
        ("/predict", {"events": [{"price": 1}, None]}, 422, "events[1]"),
        ("/predict", {"events": [7]}, 422, "events[0]"),
        ("/predict", {"events": [{}] * 10_001}, 422, "events"),
        ("/predict", {"events": [{"title": "a" * (5 << 20)}]}, 413, None),
        ("/predict", {"events": [{"price": 1}], "id": "not logged"}, 422, "id"),
        ("/rank", {"candidates": [{}], "k": 0}, 422, "k"),
        ("/rank", {"candidates": [{}], "explore": 2}, 422, "explore"),
        ("/rank", {"candidates": [{}], "context": []}, 422, "context"),
        ("/rank", {"candidates": [{}], "context": {"price": "x"}}, 422, "context.price"),
        ("/rank", {"candidates": PHONES, "context": {"phone": 1}}, 422, "candidates[0].phone"),
        ("/rank", {"candidates": [{}] * 9000, "context": {"phone": [1] * 9000}}, 422, None),
        ("/price", {"min": 1}, 422, "max"),
        ("/price", {"min": 5, "max": 1}, 422, "max"),
        ("/price", {"min": 1, "max": 5, "step": 1e-300}, 422, "step"),
        ("/price", {"min": 1, "max": 5, "field": "prise"}, 422, "field"),
        ("/price", {"min": 1, "max": 5, "context": {"price": 3}}, 422, "context.price"),
        ("/outcome", {"id": "a"}, 422, "id"),
        ("/predict", None, 405, None),
        ("/nothing", None, 404, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_its_field(server, path, body, status, field):
    given, answer = server.send(path, body)
    assert (given, answer["field"]) == (status, field), answer
    assert 0 < len(answer["error"]) < 200


def test_python_callers_get_the_same_refusals(model):
    with pytest.raises(streamgrad.DataError, match='"price" is not a number'):
        model.predict_one({"price": "dear"})
    with pytest.raises(streamgrad.DataError, match=r"^min: "):
        model.price({}, math.nan, 5)
    with pytest.raises(streamgrad.DataError, match="none of the model's fields"):
        model.predict(pd.DataFrame({"other": [1]}))


def test_a_decision_that_its_predictions_make_too_large_to_log_is_refused(model):
    written = []
    log = SimpleNamespace(decisions="decisions", write=lambda *given: written.append(given[-1]))
    answerer = Answerer(Fixed(model.state), log=log)
    events = [msgspec.Raw(b'{"title": "%b"}' % (b"a" * 75))] * 10_000
    answerer.predict(PredictRequest(events=events[:7000], id="fits"))
    with pytest.raises(streamgrad.DataError, match=r"^events: the decision is too large"):
        answerer.predict(PredictRequest(events=events, id="does not"))
    assert [json.loads(record)["id"] for record in written] == ["fits"]


def test_answers_follow_the_openapi_document_and_are_counted(server):
    document = server.ask("/openapi.json")
    for path, request in {
        "/predict": {"events": ROWS[:2]},
        "/rank": {"context": CONTEXT, "candidates": PHONES},
        "/price": {"context": CONTEXT, "min": 100, "max": 900},
    }.items():
        operation = document["paths"][path]["post"]
        parts = operation["requestBody"], operation["responses"]["200"]
        for part, value in zip(parts, (request, server.ask(path, request)), strict=True):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": document["components"]})
    for link in re.findall(r'(?:src=|href=|url: )"([^"]+)"', page := server.ask("/docs")):
        assert "swagger-ui" in server.ask(f"/{link}") or link == "openapi.json"
    assert "SwaggerUIBundle" in page and "//" not in page
    assert 'streamgrad_requests_total{path="/price",status="200"} 1.0' in server.ask("/metrics")


def test_a_token_guards_the_calls_and_a_signal_ends_the_server_cleanly(model_path, tmp_path):
    with Server(tmp_path, "--model", model_path, token="s3cret") as server:
        for given, status in (("", 401), ("Bearer s3cre", 401), ("Bearer s3cret", 200)):
            assert server.send("/predict", {"events": []}, {"Authorization": given})[0] == status
        assert server.ask("/readyz")["problem"] is None
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert "s3cre" not in server.log_path.read_text()


def test_a_new_file_is_taken_up_with_no_request_lost_or_mixed(tmp_path):
    others = Learned(make_config(numeric=["price"]), clicks(9000)).model  # of other features too
    models, path = [Learned(CONFIG, ROWS[:2500]).model, others], tmp_path / "live.model"
    expected = [{"predictions": m.predict(PHONES).tolist(), "version": m.version} for m in models]
    save_state(models[0].state, path)
    with Server(tmp_path, "--model", path) as server:
        answers, is_over = [], threading.Event()

        def keep_asking():
            while not is_over.is_set():
                answers.append(server.send("/predict", {"events": PHONES})[1])

        (asker := threading.Thread(target=keep_asking)).start()
        try:
            for turn in (1, 0, 1):
                save_state(models[turn].state, path)
                wait_for(lambda turn=turn: answers[-1:] == [expected[turn]])
            path.write_bytes(path.read_bytes()[:100])
            wait_for(lambda: "cut short" in str(server.ask("/healthz")["problem"]))
        finally:
            is_over.set()
            asker.join()
        assert all(answer in expected for answer in answers)
        assert server.ask("/predict", {"events": PHONES}) == expected[1]
