import csv
import json
import subprocess

import pyarrow.parquet as pq
import pytest

from streamgrad.model.file import save_state
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import COMMAND, streamgrad

ROWS = [{"id": "007", "price": 10.5}, {"id": "=1+1", "price": 40}, {"id": None, "price": 20}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    learned = Learned(make_config(numeric=["price"]), clicks(2000))
    save_state(learned.state, path := tmp_path_factory.mktemp("predict") / "model")
    return path, learned.model


@pytest.mark.parametrize(("header", "line"), [("", '{"price": %d}\n'), ("id,price\n", "a,%d\n")])
def test_a_pipe_is_answered_row_by_row(model, header, line):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([COMMAND, "predict", model[0], "-"], **pipes) as process:
        process.stdin.write(header)
        for price in (10, 30, 50):
            process.stdin.write(line % price)
            assert float(process.stdout.readline()) == model[1].predict_one({"price": price})
        process.stdin.close()
        assert process.stdout.read() == "" and process.wait() == 0


def test_an_id_is_kept_in_each_format_and_is_no_formula(model, tmp_path):
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    (tmp_path / "rows.csv").write_text("id,price\n007,10.5\n=1+1,40\n,20\n")
    expected = [{"id": row["id"], "prediction": model[1].predict_one(row)} for row in ROWS]
    streamgrad(
        "predict", model[0], tmp_path / "rows.jsonl", "--keep=id", "-o", tmp_path / "p.parquet"
    )
    assert pq.read_table(tmp_path / "p.parquet").to_pylist() == expected
    text = streamgrad("predict", model[0], tmp_path / "rows.csv", "--keep=id")
    found = list(csv.DictReader(text.splitlines()))
    assert [row["id"] for row in found] == ["007", "'=1+1", ""]
    assert [float(row["prediction"]) for row in found] == [row["prediction"] for row in expected]
    assert '"id"' in streamgrad(
        "predict", model[0], tmp_path / "rows.csv", "--keep=ids", fails=True
    )
