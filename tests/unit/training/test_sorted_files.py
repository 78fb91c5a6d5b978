"""With no flag, a file gives a good model however it is sorted."""

import json

import pytest

from streamgrad.api import Model
from streamgrad.training.online.passes import Passes
from streamgrad.training.online.train import train_in_any_order
from testbed.learning import clicks, log_loss, make_config
from testbed.pipeline import report, streamgrad
from tests.support.files import delimited, save
from tests.support.inference import saved

CONFIG = make_config(numeric=["price"], categorical=["shop", "day"], time=["at"])
ROWS = [
    event | {"day": n // 1000, "at": 1_700_000_000 + 60 * n} for n, event in enumerate(clicks(8000))
]


def trained(path, rows, config=CONFIG):
    state, field = train_in_any_order(config, save(path, rows), 1, Passes())
    return log_loss(Model(state), clicks(6000, 1)), field


@pytest.mark.parametrize("field", ["y", "price", "shop"])
@pytest.mark.parametrize("is_falling", [False, True])
def test_a_sorted_file_gives_the_model_of_a_shuffled_one(tmp_path, field, is_falling):
    rows = sorted(ROWS, key=lambda row: row[field], reverse=is_falling)
    (loss, found), (control, none) = (trained(tmp_path / "d.csv", r) for r in (rows, ROWS))
    assert (found, none) == (field, None)
    assert loss < 1.015 * control


def test_time_order_is_kept_and_its_reverse_is_not(tmp_path):
    by_day = make_config(numeric=["price"], categorical=["shop", "day"])
    assert trained(tmp_path / "d.csv", ROWS, by_day)[1] is None
    assert trained(tmp_path / "d.csv", ROWS[::-1])[1] is not None


def test_a_sorted_pipe_is_shuffled_too_unless_the_user_says_no(tmp_path):
    text = delimited(sorted(clicks(6000), key=lambda row: row["y"]))
    for flags, field in (([], "y"), (["--no-shuffle"], None)):
        options = ["--label", "y", "-o", tmp_path / "m", "--json", *flags]
        status = json.loads(streamgrad("train", "-", *options, input=text))
        assert (status["sorted_by"], status["learned"]) == (field, 6000)


def test_tuning_shuffles_a_sorted_file_too(tmp_path):
    data = saved(tmp_path / "d.csv", sorted(clicks(6000), key=lambda row: row["y"]))
    tested = report("tune", data, "--label", "y", "--grid", "bits=16")["test"]
    assert tested["log_loss"] < 0.85 * tested["baseline"]["log_loss"]
