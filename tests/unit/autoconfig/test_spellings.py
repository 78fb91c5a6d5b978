"""Each field's own way of spelling its values is inferred, and kept with the model."""

import os
import subprocess
import sys
import tomllib
from random import Random

import fastavro
import numpy as np
import pytest

from streamgrad.api import Model
from streamgrad.autoconfig.infer import infer_config
from streamgrad.files.file_stream import FileStream
from streamgrad.training.online.train import train
from testbed.learning import Learned, clicks, make_config, rows_of
from testbed.pipeline import streamgrad
from testbed.random_avro import record
from tests.support.files import predictions
from tests.support.inference import assert_tells_apart, by_value, inferred, saved, trained

# Giving up early


# What counts as missing


@pytest.mark.parametrize("marker", ["\\N", "#DIV/0!", "<NA>", "unknown", "k.A.", -999])
def test_marks_for_no_value_leave_numbers_as_numbers(tmp_path, marker):
    rows = [row if n % 5 else row | {"price": marker} for n, row in enumerate(clicks(2000))]
    config = inferred(path := saved(tmp_path / "d.csv", rows))
    assert (config.features.numeric, config.features.missing) == (("price",), {"price": (marker,)})
    model = Model(train(config, FileStream([str(path)])))
    assert model.state.head.total("learned") == 2000
    assert model.predict_one({"price": marker, "shop": 1}) == model.predict_one({"shop": 1})


@pytest.mark.parametrize(
    ("values", "word", "is_value"),
    [
        (["EU", "AS"], "NA", True),
        (["Europe", "Asia", ""], "NA", True),
        (["Mild", "Severe"], "None", True),
        (["N14228", "N24211"], "NA", False),
        (["red", "blue"], "\\N", False),
        (["red", "blue", ""], "NULL", False),
    ],
)
def test_each_field_has_its_own_words_for_no_value(tmp_path, values, word, is_value):
    path = saved(tmp_path / "d.csv", by_value(dict.fromkeys(values, 0.1) | {word: 0.9}))
    (config := tmp_path / "c.toml").write_text(streamgrad("init", path, "--label", "y"))
    assert tomllib.loads(config.read_text())["features"]["missing"] == {
        "v": [word] * (not is_value)
    }
    model = trained(path)
    assert (model.predict_one({"v": word}) != model.predict_one({"v": None})) == is_value


def test_a_filter_may_name_such_a_word(tmp_path):
    rows = by_value({"NA": 0.5, "Europe": 0.5})
    model = trained(saved(tmp_path / "d.csv", rows), filter='v = "NA"')
    assert model.state.head.total("learned") == sum(row["v"] == "NA" for row in rows)


# Spellings


@pytest.mark.parametrize(
    ("learned", "asked"),
    [
        (("t", "f"), (True, False)),
        (("Y", "N"), ("yes", 0)),
        ((True, False), ("on", "F")),
        (("Größe", "été"), ("GRÖSSE\u00a0", "E\u0301te\u0301")),
        (("Paris", "Inc."), ("\uff30aris.", "inc")),
        (("A1545", "7"), ("a1545", "7.00")),
        (("1545", "x"), ("1,545", "X")),
        (("1545", "x"), ("1\u00a0545", "X")),
    ],
)
def test_inferred_categories_are_found_however_they_are_spelled(tmp_path, learned, asked):
    model = trained(
        saved(tmp_path / "d.csv", by_value(dict(zip(learned, (0.9, 0.1), strict=True))))
    )
    assert_tells_apart(model, *({"v": value} for value in asked))


@pytest.mark.parametrize("pair", [("a", "A"), ("aBc", "ABc"), ("n", "f"), ("1.10", "1.1")])
def test_codes_that_differ_on_purpose_stay_apart(tmp_path, pair):
    rows = by_value({pair[0]: 0.9, pair[1]: 0.1, "other": 0.5})
    assert_tells_apart(trained(saved(tmp_path / "d.csv", rows)), *({"v": value} for value in pair))


def test_numbers_keep_their_dot_under_a_german_locale(tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de"], check=True)
    script = (
        "import locale; from streamgrad.events.values.quantities import quantity_of;"
        "locale.setlocale(locale.LC_ALL, 'de');"
        "print(locale.localeconv()['decimal_point'], quantity_of('1.5e-30'))"
    )
    environment = os.environ | {"LOCPATH": tmp_path}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment) == b", 1.5e-30\n"
    )


def test_a_map_is_not_taken_for_a_wrapper():
    events = [{"m": {"S": 1}, "y": 1}, {"m": {"M": 1}, "y": 0}] * 200
    events += [{"m": {"long": 5, "lat": 6}, "y": 1}, {"m": {"lat": 5, "long": 6}, "y": 0}] * 200
    model = Learned(make_config(categorical=["m"]), events).model
    assert_tells_apart(model, *events[:2])
    assert_tells_apart(model, *events[-2:])


def test_a_vector_keeps_its_places_across_gaps(tmp_path):
    random = np.random.default_rng(0)
    vectors = random.normal(0, 0.3, (3000, 4))
    rows = rows_of(v=vectors, y=(vectors[:, 2] > random.normal(0, 0.1, 3000)).astype(int))
    model = trained(saved(tmp_path / "d.jsonl", rows))
    asked = [{"v": [None, None, 0.5, -0.5]}, {"v": [None, 0.5, -0.5, None]}]
    assert_tells_apart(model, *asked)
    with (tmp_path / "ask").open("wb") as file:
        fastavro.writer(file, record(v={"type": "array", "items": ["null", "double"]}), asked)
    assert (predictions(model, FileStream([file.name])) == model.predict(asked)).all()


def test_text_without_spaces_is_text_and_its_words_are_named():
    random = Random(0)
    notes = ["".join(random.choices("猫犬鳥魚赤青白黒", k=12)) + "—é" for _ in range(300)]
    events = [{"note": note, "y": n % 2} for n, note in enumerate(notes)]
    assert infer_config(events, "y").features.text == ("note",)
    shares = Learned(make_config(text=["note"]), events).model.explain({"note": "猫—É"})
    assert set(shares) == {"intercept", "note=猫", "note=é"}


# Tables as tools write them


# Absent fields


# Refusals, and plain words
