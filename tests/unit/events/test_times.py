"""Dates and times, however they are written."""

from datetime import date, timedelta
from random import Random

import numpy as np
import pytest

from streamgrad import DataError
from streamgrad.api import Model
from streamgrad.events.values.times import EITHER_ORDER, NO_TIME
from streamgrad.files.date_order import read_texts_both_ways
from streamgrad.training.online.train import train
from testbed.learning import Learned, make_config
from tests.support.files import predictions, save
from tests.support.inference import assert_tells_apart, saved, trained


@pytest.mark.parametrize(
    ("text", "iso"),
    [
        ("5-Mar-24", "2024-03-05"),
        ("March 6th, 2024", "2024-03-06"),
        ("6. Sept. 2024", "2024-09-06"),
        ("2024/3/7", "2024-03-07"),
        ("31.01.2024", "2024-01-31"),
        ("01.02.2024 9:05", "2024-02-01T09:05"),
        ("1/31/24 12:05\u202fAM", "2024-01-31T00:05"),
        ("2024-03-05 10:00:00,25 GMT", "2024-03-05T10:00:00.25"),
        ("Tue, 04 Mar 2025 10:00:00 +0100", "2025-03-04T09:00"),
        ("Wed Oct 10 20:19:24 +0000 2018", "2018-10-10T20:19:24"),
        ("Tue Mar  4 10:00:00 2025", "2025-03-04T10:00"),
        ("Tue Mar 04 2025 10:00:00 GMT+0100 (CET)", "2025-03-04T09:00"),
        ("10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36"),
        ("2024-03-05T10:00+01:00[Europe/Paris]", "2024-03-05T09:00"),
        ("2024-03-05 10:00:00 +0000 UTC", "2024-03-05T10:00"),
        ("20240106T103000Z", "2024-01-06T10:30"),
        ("2:05 pm", "1970-01-01T14:05"),
    ],
)
def test_dates_are_read_as_people_and_programs_write_them(text, iso):
    assert read_texts_both_ways([text])[0, 0] == np.datetime64(iso, "us").astype(np.int64)


def test_what_only_looks_like_a_date_is_none():
    texts = ["1.2.10", "10.0.0.1", "2024/13/01", "31/02/2024", "1 2 2024", "1/2-2024", "May 2024"]
    texts += ["2024-03-05 10:00 EST", "13:00 pm", "555-12-1234", "1/2/2024x", "3:5"]
    assert (read_texts_both_ways(texts) == NO_TIME).all()
    assert read_texts_both_ways(["01/02/2024"])[0, 0] == EITHER_ORDER


def weekends(spell):
    random, first = Random(0), date(2023, 1, 1)
    days = [first + timedelta(random.randrange(700)) for _ in range(3000)]
    return [
        {"sale_date": spell(d), "y": int(random.random() < (0.1, 0.9)[d.weekday() > 4])}
        for d in days
    ]


DATE_SPELLINGS = {
    None: lambda day: int(f"{day:%Y%m%d}093000"),
    "dmy": "{:%d/%m/%Y}".format,
    "mdy": "{:%m/%d/%y}".format,
    "days": lambda day: (day - date(1970, 1, 1)).days,
    "spreadsheet": lambda day: (day - date(1899, 12, 30)).days + 0.25,
}


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("time_format", DATE_SPELLINGS)
def test_the_model_remembers_how_its_dates_were_written(tmp_path, kind, time_format):
    spell, days = DATE_SPELLINGS[time_format], (date(2025, 3, 1), date(2025, 3, 4))
    model = trained(saved(tmp_path / f"d.{kind}", weekends(spell)))
    assert model.state.spec.features.time_format.get("sale_date") == time_format
    assert_tells_apart(model, *({"sale_date": day} for day in days))
    assert_tells_apart(model, *({"sale_date": spell(day)} for day in days))


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "avro"])
def test_a_file_settles_the_order_of_its_own_dates(tmp_path, kind):
    config, iso = make_config(time=["sale_date"]), weekends(str)
    model = Model(train(config, save(tmp_path / f"d.{kind}", weekends(DATE_SPELLINGS["dmy"]))))
    assert (model.predict(iso) == Learned(config, iso).model.predict(iso)).all()
    with pytest.raises(DataError, match=r'row 1, \w+ "sale_date": "01/02/2024" may start'):
        predictions(model, save(tmp_path / f"ask.{kind}", [{"sale_date": "01/02/2024"}]))
    for unclear, advice in (("01/02/2024", '"dmy" or "mdy"'), (45296.41, '"spreadsheet"')):
        with pytest.raises(DataError, match=advice):
            model.predict_one({"sale_date": unclear})
