import json

import numpy as np
import pytest

from streamgrad.codecs.json.encoder import encode_json
from streamgrad.model.file import save_state
from testbed import challengers
from testbed.learning import Learned, clicks, log_loss, make_config
from testbed.pipeline import report, streamgrad

LATER = clicks(8000, 1)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("compared"), {}
    (folder / "later.jsonl").write_bytes(b"\n".join(encode_json(LATER)))
    for name, config in {
        "plain": make_config(numeric=["price"]),
        "full": make_config(numeric=["price"], categorical=["shop"]),
        "price": make_config({"field": "price"}, {"loss": "squared"}, categorical=["shop"]),
    }.items():
        models[name] = (learned := Learned(config, clicks(5000))).model
        save_state(learned.state, folder / name)
    return folder, models


def test_equal_models_are_seldom_called_different_however_often_one_looks():
    assert challengers.equal_models_called_different(range(40), events=30_000) <= 2
    assert challengers.equal_models_called_different(range(20), events=30_000, mean_total=-7) <= 1


def test_a_model_that_is_two_percent_better_is_found():
    is_found, events, gaps = np.array(challengers.better_model_found(range(5))).T
    assert is_found.all() and events.max() < 100_000 and gaps.mean() == pytest.approx(-0.02, 0.1)


def test_model_files_are_compared_on_data(files):
    folder, models = files
    plain, full, data = str(folder / "plain"), str(folder / "full"), folder / "later.jsonl"
    found = report("compare", plain, full, "--data", data)
    gap = log_loss(models["full"], LATER) - log_loss(models["plain"], LATER)
    own = found["challengers"][full]
    assert (found["better"], found["events"], own["verdict"]) == (full, len(LATER), "better")
    assert own["low"] < own["difference"] == pytest.approx(gap) and own["high"] < 0
    assert "worse" in streamgrad("compare", full, plain, "--data", data)
    assert "label.field" in streamgrad(
        "compare", full, folder / "price", "--data", data, fails=True
    )


def test_loss_by_segment_agrees_with_the_rows_and_values_stay_text(files):
    folder, models = files
    names = ["plain", "\x1b[2J[bold]red", None]
    events = [event | {"tag": names[n % 3]} for n, event in enumerate(LATER)]
    (data := folder / "tagged.jsonl").write_text("\n".join(map(json.dumps, events)))
    by = report("evaluate", folder / "full", data, "--by", "tag", "--by", "price")["by"]
    for n, name in enumerate(names):
        [found], own = [s for s in by["tag"] if s["value"] == (name or "(absent)")], events[n::3]
        assert (found["rows"], found["loss"]) == (
            len(own),
            pytest.approx(log_loss(models["full"], own)),
        )
        assert found["predicted"] == pytest.approx(models["full"].predict(own).mean())
        assert found["observed"] == pytest.approx(np.mean([event["y"] for event in own]))
    assert [segment["rows"] for segment in by["price"]] == [800] * 10
    assert "\x1b" not in streamgrad("evaluate", folder / "full", data, "--by", "tag")
    assert '"tag"' in streamgrad("evaluate", folder / "full", data, "--by", "tags", fails=True)


def test_two_models_differ_in_the_weights_of_the_new_field(files):
    folder, models = files
    found = report(
        "inspect", folder / "full", folder / "later.jsonl", "--against", folder / "plain"
    )
    assert found["changes"] == ['features.categorical adds "shop"']
    share = models["full"].explain({"shop": 5})["shop=5"]
    assert found["weights"]["shop=5"] == {"old": 0, "new": pytest.approx(share)}
    assert report("inspect", folder / "full", "--against", folder / "full")["weights"] == {}


@pytest.mark.parametrize("cause", [*challengers.CAUSES, None])
def test_a_planted_cause_is_named_first(cause):
    assert challengers.planted_causes_found(range(100, 106), cause) >= 5
