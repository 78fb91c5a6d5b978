"""Tables as tools write them."""

import os

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamgrad import DataError, StreamgradError, load
from streamgrad.codecs.forms import other_file_form
from streamgrad.config import Files
from streamgrad.files.file_stream import FileStream
from streamgrad.files.reading import read_files
from streamgrad.training.online.train import train
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import report
from tests.support.files import predictions, save
from tests.support.inference import assert_tells_apart, by_value, inferred, saved, trained

CLICKS = make_config(numeric=["price"], categorical=["shop"])


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "avro"])
def test_a_folder_is_a_table_with_the_columns_in_its_names(tmp_path, kind):
    top = tmp_path / "lr=0.1" / "sales"
    for folder, chance in {"S%C3%A3o": 0.9, "US": 0.1, "__HIVE_DEFAULT_PARTITION__": 0.5}.items():
        (top / f"city={folder}").mkdir(parents=True)
        rows = by_value({1: chance}, 1200)
        for part in range(12):
            save(top / f"city={folder}" / f"part-{part}.{kind}", rows[part::12])
        for name in ("_SUCCESS", ".part-0.crc", "README.md"):
            (top / f"city={folder}" / name).write_text("no data")
        (top / f"city={folder}" / f"part-99.{kind}").touch()
    assert inferred(top).features.fields == inferred(top / "*" / "part-?.*").features.fields
    assert inferred(top).features.categorical == ("city",)
    names = [os.path.basename(batch.path) for batch in read_files([str(top / "city=US")], Files())]
    assert list(dict.fromkeys(names)) == [f"part-{part}.{kind}" for part in range(12)]
    options = ["--label", "y", "--shuffle", "-o", tmp_path / "m"]
    assert report("train", top, *options)["learned"] == 3600
    assert_tells_apart(load(tmp_path / "m"), {"city": "São"}, {"city": "US"})


def test_a_table_that_keeps_deleted_rows_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(DataError, match="a table of Delta"):
        read_files([str(tmp_path)], Files())


@pytest.mark.parametrize("kind", ["csv", "parquet", "avro"])
def test_a_column_may_start_in_a_later_file_but_not_change_its_name(tmp_path, kind):
    rows = clicks(12_000)
    first = saved(tmp_path / f"1.{kind}", [{"price": r["price"], "y": r["y"]} for r in rows])
    model = trained(first, second := saved(tmp_path / f"2.{kind}", rows))
    assert (model.fields, model.state.head.total("learned")) == (("price", "shop"), 24_000)
    save(first, [{"price": 1.5, "shops": 1, "y": 1}])
    with pytest.raises(StreamgradError, match='"shop"; did you mean "shops"'):
        train(CLICKS, FileStream([str(first), str(second)]))


@pytest.mark.parametrize("title", ["", "Notes; by day\n"])
def test_one_column_is_never_split(tmp_path, title):
    model = Learned(
        make_config(text=["note"]), [{"note": "a b", "y": 1}, {"note": "c", "y": 0}]
    ).model
    notes = ["a; b; c", "a, c; b; x", "", "c|a; d; e"]
    (path := tmp_path / "ask.csv").write_text(
        title + 'Note\na; b; c\na, c; b; x\n""\n"c|a; d; e"\n'
    )
    assert (
        predictions(model, FileStream([str(path)])) == model.predict({"note": n} for n in notes)
    ).all()


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_that_unpacks_to_gigabytes_is_read_in_small_batches(tmp_path, nested):
    texts = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 200_000])
    column = pa.ListArray.from_arrays(np.arange(20_001, dtype=np.int32), texts) if nested else texts
    path = tmp_path / "big"
    parquet.write_table(pa.table({"t": column}), path, store_schema=False, write_statistics=False)
    sizes = [len(batch.events) for batch in read_files([str(path)], Files())]
    assert sum(sizes) == 20_000 and max(sizes) * 200_000 < 40e6


@pytest.mark.parametrize(
    ("head", "form"),
    [
        (b"1 1:0.5 7:1\n-1 qid:2 3:1e-3\n", "libsvm"),
        (b"0 1:12:0.5 2:77:1\n", "libffm"),
        (b"1 |f a:1 b |g c\n-1 2.0 'tag|f a:2\n", "Vowpal Wabbit"),
        (b"__label__a some words\n", "fastText"),
        (b"% about\n@RELATION iris\n", "ARFF"),
        (b'<?xml version="1.0"?>', "XML"),
        (b"{'a': 1}\n", "Python's own print"),
        (b'"{\\"a\\": 1}"\n', "double-encoded"),
        (b"ARROW1\0\0", "Arrow"),
        (b"ORC\x11\0", "ORC"),
        (b"SQLite format 3\0", "SQLite"),
        (b"ORCID,y\n1,2\n", None),
        (b"a | b | y\n1 | x | 0\n", None),
        (b"1|a b|c\n0|d e|f\n", None),
        (b"1 12:30\n", "libsvm"),
    ],
)
def test_a_file_of_another_form_is_refused_by_its_name(head, form):
    assert form in other_file_form(head) if form else other_file_form(head) is None
