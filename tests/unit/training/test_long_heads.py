"""Nothing gives up before the usable rows come."""

import numpy as np
import pytest

from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import report
from tests.support.inference import inferred, saved


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
@pytest.mark.parametrize("head", [{"kind": "test"}, {"y": None}])
def test_rows_after_a_long_useless_head_are_all_learned(tmp_path, solver, head):
    rows = [row | {"kind": "real"} for row in clicks(26_000)]
    path = saved(tmp_path / "d.jsonl", [row | head for row in rows[:23_998]] + rows[23_998:])
    options = ["--label", "y", "--filter", "kind = real", "--solver", solver]
    assert report("train", path, *options, "-o", tmp_path / "m")["learned"] == 2002


def test_the_scaling_waits_for_usable_events():
    events = [row | {"kept": n % 20 == 19 and n > 3950} for n, row in enumerate(clicks(30_000))]
    config = make_config({"filter": "kept = true"}, numeric=["price"])
    alone = Learned(config, [event for event in events if event["kept"]])
    for batch_events in (700, 30_000):
        assert np.array_equal(
            Learned(config, events, batch_events=batch_events).weights, alone.weights
        )


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_a_field_that_starts_late_is_judged_by_its_values(tmp_path, kind):
    blank = {"csv": {"m": "\\N"}, "jsonl": {}, "parquet": {"m": None}}[kind]
    rows = [
        {"shop": row["shop"], "y": row["y"]} | ({"m": row["price"]} if n > 45_000 else blank)
        for n, row in enumerate(clicks(46_000))
    ]
    assert inferred(saved(tmp_path / f"d.{kind}", rows)).features.numeric == ("m",)


@pytest.mark.parametrize(
    ("labels", "loss"), [(["lost", "won"], "logistic"), ([0, 1, 5, 9], "squared")]
)
def test_a_file_that_is_sorted_by_its_label_shows_all_of_it(tmp_path, labels, loss):
    rows = [{"x": n % 7, "y": label} for label in labels for n in range(21_000)]
    assert inferred(saved(tmp_path / "d.csv", rows)).model.loss == loss
