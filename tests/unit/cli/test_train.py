"""`train`, `predict`, `evaluate` and `inspect`, through the installed command."""

import gzip

import numpy as np
import pytest

import streamgrad as api
from streamgrad.files.file_stream import FileStream
from streamgrad.training.online.train import train
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import FLIGHT_ROWS, FLIGHTS, report, streamgrad


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("train") / "model"
    streamgrad("train", FLIGHTS, "--label", "y", "-o", path)
    return path


def flight_lines():
    return gzip.decompress(FLIGHTS.read_bytes()).decode().splitlines()


def test_the_reported_loss_is_that_of_the_written_predictions(tmp_path):
    options = ("--label", "y", "--workers", 3, "--predictions", tmp_path / "p")
    status = report("train", FLIGHTS, "-o", tmp_path / "model", *options)
    predictions, late = np.loadtxt(tmp_path / "p"), [line[-1] == "1" for line in flight_lines()[1:]]
    costs = -np.log(np.where(late, predictions, 1 - predictions))
    assert status["learned"] == FLIGHT_ROWS
    assert (status["loss"], status["progressive_loss"]) == pytest.approx(
        (costs[-5000:].mean(), costs.mean())
    )
    assert status["progressive_loss"] < status["baseline_loss"]


@pytest.mark.parametrize("workers", [1, 3])
def test_reading_ahead_changes_no_prediction(tmp_path, workers):
    """`late` gets its scaling in mid-file, when rows made with the old one are waiting."""
    events = [e | {"late": at % 7 * (at > 60_000)} for at, e in enumerate(clicks(90_000))]
    config = make_config(numeric=["price", "late"], categorical=["shop"])
    lines = [",".join(events[0]), *(",".join(map(str, e.values())) for e in events)]
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    predictions = []
    train(
        config,
        FileStream([str(tmp_path / "rows.csv")]),
        workers,
        on_predictions=lambda part, _: predictions.append(part),
    )
    assert (np.concatenate(predictions) == Learned(config, events, workers).predictions).all()


def test_predict_the_api_and_inspect_agree_on_a_row(model):
    header, _, row = (line.split(",") for line in flight_lines()[:3])
    printed = streamgrad("predict", model, FLIGHTS).splitlines()
    assert len(printed) == FLIGHT_ROWS
    assert api.load(model).predict_one(dict(zip(header, row, strict=True))) == float(printed[1])
    explained = report("inspect", model, FLIGHTS, "--row", 2)
    assert (
        explained["prediction"] == float(printed[1])
        and "dest=" + row[header.index("dest")] in explained["shares"]
    )


def test_shuffled_passes_learn_every_row_each_time_and_repeat_exactly(tmp_path):
    options = ("--label", "y", "--shuffle", "--passes", 2, "--seed")
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        assert (
            report("train", FLIGHTS, "-o", tmp_path / name, *options, seed)["learned"]
            == 2 * FLIGHT_ROWS
        )
    first, again, other = ((tmp_path / name).read_bytes() for name in ("first", "again", "other"))
    assert first == again != other


def test_a_bad_row_is_named_and_keeps_its_line(model, tmp_path):
    lines = flight_lines()[:50]
    lines[3] = ",".join([*lines[3].split(",")[:-2], "far", "0"])
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    message = streamgrad("predict", model, tmp_path / "rows.csv", fails=True)
    assert 'rows.csv, row 3: "distance" is not a number' in message
    assert report("evaluate", model, tmp_path / "rows.csv")["rejected"] == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("train", "absent.csv", "--label", "y", "-o", "model"), "absent.csv"),
        (("train", FLIGHTS, "--label", "y", "-o", "no/such/model"), "cannot write no/such/model"),
        (("train", FLIGHTS, "-c", "absent.toml", "-o", "model"), "streamgrad init"),
        (("predict", FLIGHTS, FLIGHTS), "is not a model file"),
    ],
)
def test_a_wrong_path_gets_a_short_message(arguments, said, tmp_path):
    message = streamgrad(*arguments, fails=True, cwd=tmp_path)
    assert said in message and len(message.splitlines()) <= 2
    assert not list(tmp_path.iterdir())
