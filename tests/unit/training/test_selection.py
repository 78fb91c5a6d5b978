import base64
import importlib.util
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge

from streamgrad.cli.main import cli
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import load_config, parse_config
from streamgrad.errors import ConfigError
from streamgrad.training.selection.grid import candidates, config_toml, parse_grid
from streamgrad.training.selection.holdout import Holdout
from testbed.learning import clicks, make_config, rows_of
from testbed.pipeline import report, streamgrad
from tests.support.batch import column
from tests.support.selection import NUMBERS, RIDGE, noisy_lines

CLICKS = """
label.field = "y"
features = { numeric = ["price"], categorical = ["shop"] }
model.bits = 12
"""


def test_ridges_losses_are_scikit_learns_and_all_come_from_one_pass(run, monkeypatch):
    events, reads, slices = noisy_lines(100), [], Holdout.slices
    monkeypatch.setattr(Holdout, "slices", lambda *given: reads.append(given[1]) or slices(*given))
    flags = ["--solver=exact", "--split=time", "--grid=l2=log:1e-3:100:6", "-o", "best.toml"]
    found = run("tune", RIDGE, events, *flags)
    x, y = np.stack([column(events, name) for name in NUMBERS], axis=1), column(events, "y")

    def error(l2, trained, stop):
        ridge = Ridge(l2 * trained).fit(x[:trained], y[:trained])
        return np.mean((ridge.predict(x[trained:stop]) - y[trained:stop]) ** 2)

    expected = {l2: error(l2, 60, 80) for l2 in (0.001, 0.01, 0.1, 1, 10, 100)}
    losses = {c["settings"]["l2"]: c["validation_loss"] for c in found["candidates"]}
    assert losses == pytest.approx(expected)
    best = min(expected, key=expected.get)
    assert found["best"]["l2"] == load_config("best.toml").model.l2 == best
    assert found["test"]["rmse"] ** 2 == pytest.approx(error(best, 80, 100))
    assert reads == [range(60), range(60, 80), range(80), range(80, 100)]


def test_a_seed_fixes_the_split(run):
    events = noisy_lines(100)
    first, again, other = (
        run("tune", RIDGE, events, "--solver=lbfgs", "--grid=l2=1", f"--seed={seed}")
        for seed in (1, 1, 2)
    )
    assert first == again
    assert first["validation_loss"] != other["validation_loss"]
    assert first["rows"] == {"training": 60, "validation": 20, "test": 20}


def test_a_time_field_splits_shuffled_rows_as_their_order_would(run):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    events = [e | {"at": start + timedelta(hours=n)} for n, e in enumerate(noisy_lines(100))]
    shuffled = np.random.default_rng(0).permutation(events).tolist()
    ordered = run("tune", RIDGE, events, "--solver=exact", "--split=time")
    by_field = run("tune", RIDGE, shuffled, "--solver=exact", "--time-field=at")
    assert by_field["validation_loss"] == pytest.approx(ordered["validation_loss"])
    assert by_field["test"]["rmse"] == pytest.approx(ordered["test"]["rmse"])


def test_sgd_is_tuned_over_several_keys_and_the_winner_is_written(run):
    grid = ["--grid=rate=1e-5,0.2", "--grid=batch_size=linear:1:201:2", "--grid=bits=10,12"]
    found = run("tune", CLICKS, clicks(3000), *grid, "-o", "best.toml", "--model", "best.model")
    assert len(found["candidates"]) == 8
    winner = load_config("best.toml").model
    assert (winner.rate, winner.batch_size) == (0.2, 1)
    assert found["test"]["log_loss"] < 0.9 * found["test"]["baseline"]["log_loss"]
    assert report("inspect", "best.model")["learned"] == 2400


def test_a_setting_that_cannot_be_fitted_does_not_end_the_search(run):
    events = [{"x0": 1}, *noisy_lines(30)]
    found = run("tune", RIDGE, events, "--solver=exact", "--grid=l2=0,1", "--split=time")
    assert found["rejects"] == {"no_label": 1}
    assert "linear combination" in found["candidates"][0]["failure"]
    assert found["best"] == {"l2": 1}


@pytest.mark.parametrize("output", ["config.toml", "new.toml"])
def test_a_private_config_stays_private_when_it_is_tuned(run, tmp_path, output):
    (tmp_path / "config.toml").touch(0o600)
    run("tune", CLICKS, clicks(300), "--grid=rate=0.25", "-o", output)
    assert load_config(tmp_path / output).model.rate == 0.25
    assert (tmp_path / output).stat().st_mode & 0o777 == 0o600


def test_the_winners_config_keeps_its_variables_and_finds_its_files(tmp_path):
    more = 'kafka."sasl.password" = "${SECRET}"\nsource = { topic = "t", schema = "t.avsc" }\n'
    config = parse_config(CLICKS + more, folder=tmp_path)
    text = config_toml(config, tmp_path / "out", ["l2"]).decode()
    again = parse_config(text, folder=tmp_path / "out")
    assert again.source.schema == str(tmp_path / "out" / ".." / "t.avsc")
    assert (again.kafka, again.features, again.model) == (
        config.kafka,
        config.features,
        config.model,
    )


@pytest.mark.parametrize(
    ("axes", "solver", "message"),
    [
        (["rat=1"], "sgd", 'did you mean "rate"'),
        (["batch_size=1,2"], "lbfgs", 'no key "batch_size"'),
        (["l2=log:0:1:5"], "sgd", "both ends above 0"),
        (["l2=linear:0:1"], "sgd", "FIRST:LAST:COUNT"),
        (["l2=-1"], "sgd", "l2 = -1 is not valid"),
        (["l2=nan"], "sgd", "l2 = nan is not valid"),
        (["l2=linear:0:1:99", "l1=linear:0:1:99"], "sgd", "9,801 points"),
    ],
)
def test_a_bad_grid_says_what_is_wrong(axes, solver, message):
    with pytest.raises(ConfigError, match=message):
        candidates(make_config(linear=["x"]), parse_grid(axes, solver))


@pytest.mark.parametrize("solver", ["exact", "lbfgs"])
def test_the_curve_tells_too_few_rows_from_too_few_features(run, solver):
    scarce = run("curve", RIDGE, noisy_lines(100), f"--solver={solver}")
    assert scarce["verdict"] == "high variance"
    bent = [event | {"y": event["x0"] ** 2} for event in noisy_lines(5000)]
    found = run("curve", RIDGE, bent, f"--solver={solver}", "--points=4")
    assert found["verdict"] == "high bias"
    first, *_, last = found["points"]
    assert last["examples"] == 3000
    assert first["training_loss"] < last["training_loss"]
    assert first["validation_loss"] > last["validation_loss"]


def test_the_curve_of_sgd_sees_a_model_that_learns_ids_by_heart(run):
    events = [event | {"shop": number} for number, event in enumerate(clicks(1000))]
    assert (
        run("curve", CLICKS + "model.rate = 1", events, "--points=3")["verdict"] == "high variance"
    )


@pytest.mark.parametrize("command", [["train", "-o", "model"], ["tune"], ["curve", "--points=2"]])
def test_reports_load_nothing_and_keep_users_text_as_text(run, tmp_path, command):
    events = [e | {"shop": f"<script>${e['shop']}^$"} for e in clicks(2500)]
    run(command[0], CLICKS, events, *command[1:], "--report=page.html")
    page = (tmp_path / "page.html").read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sources
    for source in sources:
        image = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")).decode()
        assert "<svg" in image
        assert "<script" not in image + page


@pytest.mark.parametrize(("config", "events"), [(CLICKS, clicks(300)), (RIDGE, noisy_lines(300))])
def test_evaluate_draws_both_kinds_of_model(run, tmp_path, config, events):
    run("train", config, events, "-o", "model", "--solver=lbfgs")
    CliRunner().invoke(cli, ["evaluate", "model", "events.jsonl", "--plot=plot.svg"])
    assert "Calibration" in (tmp_path / "plot.svg").read_text()


def test_an_inferred_config_takes_a_filter_and_an_id(tmp_path):
    events = [event | {"n": n, "seen": n % 4} for n, event in enumerate(clicks(400))]
    (path := tmp_path / "events.jsonl").write_bytes(b"\n".join(encode_json(events + events)))
    flags = [path, "-o", tmp_path / "model", "--filter", "seen > 0", "--id", "n"]
    status = report("train", *flags, "--label", "y")
    assert (status["learned"], status["skipped"]) == (300, 500)
    assert "need --label" in streamgrad("train", *flags, "-c", "any.toml", fails=True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("train *.jsonl -o events.jsonl", "also an input"),
        ("train events.jsonl -o config.toml", "also an input"),
        ("tune events.jsonl --model config.toml", "also an input"),
        ("tune events.jsonl -o events.jsonl", "also an input"),
        ("train events.jsonl -o out --predictions out", "also another output"),
        ("tune events.jsonl -o out --model out", "also another output"),
    ],
)
def test_an_output_replaces_no_input_and_no_other_output(tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    files = {"config.toml": CLICKS.encode(), "events.jsonl": b"\n".join(encode_json(clicks(50)))}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert said in CliRunner().invoke(cli, [*arguments.split(), "-c", "config.toml"]).output
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_without_matplotlib_the_extra_is_named_before_any_work(run, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"streamgrad\[plots\]"):
        run("train", CLICKS, [], "-o", "model", "--plot=plot.png")


def test_a_search_adds_what_helps_later_rows_and_writes_a_challenger(run, tmp_path):
    random = np.random.default_rng(0)
    a, b, missed, noise = random.integers(4, size=(4, 12_000))
    totals = 2.0 * ((a + b) % 2) + missed - 2.5
    labels = random.random(12_000) < 1 / (1 + np.exp(-totals))
    events = rows_of(a=a, b=b, missed=missed, noise=noise, y=labels * 1)
    config = 'name = "live"\nlabel.field = "y"\nfeatures.categorical = ["a", "b"]\nmodel.bits = 14'
    found = run("tune", config, events, "--search=fields", "--search=crosses", "-o", "new.toml")
    kept = [trial["change"] for trial in found["search"]["trials"] if trial["is_kept"]]
    assert kept == ["add missed", "cross a & b"]
    assert found["test"]["log_loss"] < 0.8 * found["search"]["test_before"]["log_loss"]
    written = load_config(tmp_path / "new.toml")
    assert (written.name, written.features.crosses) == ("live-challenger", (("a", "b"),))
    assert set(written.features.fields) == {"a", "b", "missed"}
