"""The same rows mean the same, whatever they are written as."""

import numpy as np
import pytest

from streamgrad.api import Model
from streamgrad.files.file_stream import FileStream
from streamgrad.training.online.train import train
from testbed.learning import clicks, make_config
from tests.support.files import delimited, predictions, save

FORMATS = ["csv", "jsonl", "parquet", "avro"]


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
        files.append(FileStream([str(path)]))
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
    assert np.count_nonzero(model.feature_weights) == 1 + len(names)


@pytest.mark.parametrize("kind", FORMATS)
def test_seven_is_one_category_however_typed_and_two_features_in_two_fields(tmp_path, kind):
    paths = [
        save(tmp_path / f"{number}.{kind}", [{"a": seven, "b": seven, "y": 1}]).paths[0]
        for number, seven in enumerate([7, 7.0, "7"])
    ]
    model = train(make_config(categorical=["a", "b"]), FileStream(paths))
    assert model.head.total("learned") == 3
    assert np.count_nonzero(model.feature_weights) == 1 + 2
