"""The same rows mean the same, whatever they are written as."""

import csv
import io
import json

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamgrad.api import Model
from streamgrad.files.file_stream import Data
from streamgrad.serving.stream_scorer import FileScorer
from streamgrad.training.online.train import train
from tests.learning import clicks, make_config
from tests.random_avro import record

FORMATS = ["csv", "jsonl", "parquet", "avro"]
AVRO_TYPES = {int: "long", float: "double", str: "string"}


def delimited(rows, delimiter=",", spell=lambda value: value):
    text = io.StringIO()
    lines = [rows[0], *(map(spell, row.values()) for row in rows)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(lines)
    return text.getvalue()


def save(path, rows):
    if path.suffix == ".csv":
        path.write_text(delimited(rows))
    elif path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    elif path.suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(rows), path)
    else:
        types = {name: ["null", AVRO_TYPES[type(value)]] for name, value in rows[0].items()}
        with path.open("wb") as file:
            fastavro.writer(file, record(**types), rows)
    return Data([str(path)])


def predictions(model, data):
    return np.concatenate([numbers for _, numbers in FileScorer(model).predictions(data)])


def test_every_format_and_dialect_gives_identical_predictions(tmp_path):
    rows = [
        row
        | {"price": None if n % 9 == 8 else row["price"], "user": 2**62 + n % 7}
        | {"zip": f"0{n % 5}", "note": f'a "{n % 4}"; é, b', "at": f"2024-03-{1 + n % 28:02}T10:00"}
        for n, row in enumerate(clicks(2500))
    ]
    config = make_config(
        numeric=["price"], categorical=["shop", "user", "zip"], text=["note"], time=["at"]
    )
    files = [save(tmp_path / f"rows.{kind}", rows) for kind in FORMATS]
    plain = delimited(rows)
    dialects = [
        delimited(rows, ";", lambda v: str(v).replace(".", ",") if type(v) is float else v),
        "\ufeff" + plain,
        plain.replace("\n", "\r\n"),
        plain.replace("\n", "\n\n"),
        "Sales, March\n\n" + plain,
    ]
    for number, text in enumerate(dialects):
        (path := tmp_path / f"{number}.csv").write_bytes(text.encode())
        files.append(Data([str(path)]))
    first = Model(train(config, files[0]))
    expected = first.predict(rows)
    assert len(set(expected)) > 2000
    for data in files:
        assert (predictions(first, data) == expected).all(), data
        assert (Model(train(config, data)).predict(rows) == expected).all(), data


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize(
    "names",
    [
        [48213, 48214, 2**53, 2**53 + 1, 2**63 - 1, 2**63 - 2, -(2**63)],
        ["7", "07", "007", "1e5", "100000", "18446744073709551615", "18446744073709551614"],
        ["12:30", "12", "a|b", "a b", "a", "é", "e", "😀"],
    ],
)
def test_ids_and_odd_names_are_distinct_categories(tmp_path, kind, names):
    rows = [{"id": name, "y": 1} for name in names]
    model = train(make_config(categorical=["id"]), save(tmp_path / f"ids.{kind}", rows))
    assert np.count_nonzero(model.weights.values) == 1 + len(names)


@pytest.mark.parametrize("kind", FORMATS)
def test_seven_is_one_category_however_typed_and_two_features_in_two_fields(tmp_path, kind):
    paths = [
        save(tmp_path / f"{number}.{kind}", [{"a": seven, "b": seven, "y": 1}]).paths[0]
        for number, seven in enumerate([7, 7.0, "7"])
    ]
    model = train(make_config(categorical=["a", "b"]), Data(paths))
    assert model.head.total("learned") == 3
    assert np.count_nonzero(model.weights.values) == 1 + 2
