import ast
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import evaluate, metrics
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

import streamgrad
from streamgrad import Classifier, Regressor
from testbed.learning import clicks, log_loss
from testbed.pipeline import FLIGHTS, report
from testbed.pipeline import streamgrad as run

EVENTS, LATER = clicks(6000), clicks(2000, 1)
SMALL = {"family": "linear", "bits": 12}
EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": "online learning depends on the order",
}


@pytest.mark.parametrize("kind", [Classifier, Regressor])
@pytest.mark.parametrize("family", ["linear", "network"])
def test_scikit_learns_own_checks_pass(kind, family):
    results = check_estimator(kind(family=family, bits=8), on_fail=None, on_skip=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {name: repr(e)[:400] for name, e in failed.items() if name not in EXCEPTIONS} == {}
    assert len(results) > 50


@pytest.mark.parametrize(
    ("kind", "label"), [(Classifier, "y"), (Classifier, "origin"), (Regressor, "distance")]
)
def test_fit_gives_the_model_of_train(kind, label, tmp_path):
    (frame := pd.read_csv(FLIGHTS)[:11_000]).to_csv(data := tmp_path / "flights.csv", index=False)
    run("train", data, "--label", label, "-o", tmp_path / "trained")
    fitted = kind().fit(frame.drop(columns=label), frame[label])
    fitted.save(tmp_path / "fitted")
    trained, saved = (streamgrad.load(tmp_path / name) for name in ("trained", "fitted"))
    assert np.array_equal(saved.predict(frame), trained.predict(frame))
    assert fitted.evaluate(frame) == report("evaluate", tmp_path / "trained", data)
    if label == "origin":
        order = [trained.classes.index(name) for name in fitted.classes_]
        assert np.array_equal(fitted.predict_proba(frame), trained.predict(frame)[:, order])


def test_every_kind_of_table_gives_one_model_which_pickles():
    expected = Classifier(**SMALL).fit(EVENTS, "y").predict_proba(LATER)
    for table in (pd.DataFrame, pl.DataFrame, pa.Table.from_pylist):
        model = pickle.loads(pickle.dumps(Classifier(**SMALL).fit(table(EVENTS), "y")))
        assert np.array_equal(model.predict_proba(table(LATER)), expected)
    assert b"streamgrad\0\0" in pickle.dumps(model)


@pytest.mark.parametrize("names", [("no", "yes"), ("zebra", "ant"), (7, 3), (False, True)])
def test_the_columns_follow_the_classes(names):
    frame = pd.DataFrame(EVENTS)
    labels = np.array(names)[frame.pop("y")]
    model = Classifier(**SMALL).fit(frame, labels)
    assert (model.predict(frame) == labels).mean() > 0.68
    assert model.predict_one({"price": 10, "shop": 5}) == names[1]


def test_sample_weights_count_and_the_saved_model_needs_none(tmp_path):
    weights = [1 + 3 * event["y"] for event in EVENTS]
    model = Classifier(**SMALL).fit(EVENTS, "y", weights)
    assert 0.7 < model.predict_proba(LATER)[:, 1].mean() < 0.8
    model.save(tmp_path / "model")
    saved = streamgrad.load(tmp_path / "model")
    assert saved.evaluate(LATER)["log_loss"] == pytest.approx(log_loss(model.model_, LATER))


def test_partial_fit_goes_on_also_after_a_pickle():
    whole, model = Classifier(**SMALL).fit(EVENTS, "y"), Classifier(**SMALL)
    for start in range(0, len(EVENTS), 1000):
        model.partial_fit(EVENTS[start : start + 1000], "y")
        model = pickle.loads(pickle.dumps(model)) if start == 3000 else model
    assert log_loss(model.model_, LATER) == pytest.approx(log_loss(whole.model_, LATER), 0.01)
    with pytest.raises(ValueError, match="third class"):
        model.partial_fit(EVENTS[:1], [2])


def test_a_search_in_a_pipeline_finds_the_sane_penalty():
    frame, steps = (
        pd.DataFrame(EVENTS),
        make_pipeline(FunctionTransformer(), Classifier(**SMALL, solver="lbfgs")),
    )
    search = GridSearchCV(
        steps, {"classifier__l2": np.array([100, 1e-4])}, scoring="neg_log_loss", cv=2
    )
    assert search.fit(frame.drop(columns="y"), frame["y"]).best_params_ == {"classifier__l2": 1e-4}


def test_rivers_evaluator_drives_them():
    rows = [({"price": e["price"], "shop": f"s{e['shop']}"}, bool(e["y"])) for e in EVENTS]
    assert evaluate.progressive_val_score(rows, Classifier(**SMALL), metrics.ROCAUC()).get() > 0.76
    noise = np.random.default_rng(0).normal(100, 15, len(rows))
    prices = [(x, 3 * x["price"] + more) for (x, _), more in zip(rows, noise, strict=True)]
    assert (
        evaluate.progressive_val_score(prices, model := Regressor(**SMALL), metrics.MAE()).get()
        < 14
    )
    assert model.model_.state.head.total("learned") == len(rows)


def test_a_short_stream_is_learned_whole_with_a_class_that_comes_late():
    model = Classifier(family="linear", bits=16)
    for n, event in enumerate(EVENTS[:700]):
        model.learn_one({"price": event["price"]}, "late" if n > 600 else f"class {event['y']}")
    assert model.predict_proba_one({"price": 20}).keys() == {"class 0", "class 1", "late"}
    assert (model.inspect()["learned"], model.model_.state.spec.bits) == (700, 16)


def test_they_need_neither_library():
    script = (
        "import sys; sys.modules.update(sklearn=None, river=None, pandas=None); import streamgrad\n"
        "rows = [{'x': n % 7, 'y': n % 7 > 3} for n in range(500)]\n"
        "print(streamgrad.Classifier({'label': {'field': 'y'}, 'features': {'numeric': ['x']}})"
        ".fit(rows).predict([{'x': 0}, {'x': 6}]))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[False  True]\n", done.stderr


def test_a_name_stays_text_in_the_summary():
    rows = [{"<script>": event["price"], "y": event["y"]} for event in EVENTS]
    page = Classifier(**SMALL).fit(rows, "y")._repr_html_()
    assert "&lt;script&gt;" in page and "6,000 rows" in page


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / FLIGHTS.name).symlink_to(FLIGHTS)
    names, shown = {}, []
    for cell in json.loads(FLIGHTS.with_name("flights.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = map(ast.unparse, ast.parse("".join(cell["source"])).body)
            exec("\n".join(statements), names)
            shown.append(eval(last, names))
    _, measures, segments, *figures, chances = shown
    assert measures.set_index("measure").loc["auc", "model"] > 0.6 and len(segments) == 3
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in figures)
    assert 0.1 < chances[1] < 0.7 and (tmp_path / "flights.model").exists()
