"""Inputs that could lose a field or most rows without a word, each with the right result."""

import json
import os
import subprocess
import sys
import tomllib
from datetime import date, timedelta
from random import Random
from urllib.request import urlopen

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamgrad import DataError, StreamgradError, load
from streamgrad.api import Model
from streamgrad.autoconfig.infer import infer_config
from streamgrad.autoconfig.sampling import sample_events
from streamgrad.codecs.forms import other_file_form
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import Config, Files
from streamgrad.events.values.times import EITHER_ORDER, NO_TIME
from streamgrad.files.date_order import read_texts_both_ways
from streamgrad.files.file_stream import Data
from streamgrad.files.reading import read_files
from streamgrad.kafka.broker import free_port
from streamgrad.model.file import save_state
from streamgrad.reports.status import status_of
from streamgrad.training.online.train import train
from tests.learning import Learned, clicks, make_config, rows_of
from tests.pipeline import report, streamgrad, wait_for
from tests.random_avro import record
from tests.serving import Server
from tests.test_formats import predictions, save

CLICKS = make_config(numeric=["price"], categorical=["shop"])


def inferred(*paths, label="y", filter=None, **options):
    paths, files = list(map(str, paths)), Files(**options)
    events = sample_events(paths, files, label, filter)
    found = infer_config(events, label, filter, date_order=files.date_order)
    return Config(label=found.label, features=found.features, model=found.model)


def trained(*paths, **options):
    return Model(train(inferred(*paths, **options), Data(list(map(str, paths)))))


def saved(path, rows):
    save(path, rows)
    return path


def by_value(chances, count=2000):
    random = Random(0)
    values = random.choices(list(chances), k=count)
    return [{"v": v, "n": random.random(), "y": int(random.random() < chances[v])} for v in values]


def assert_tells_apart(model, high, low):
    assert model.predict_one(high) > 0.75 and model.predict_one(low) < 0.3


# Giving up early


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


# What counts as missing


@pytest.mark.parametrize("marker", ["\\N", "#DIV/0!", "<NA>", "unknown", "k.A.", -999])
def test_marks_for_no_value_leave_numbers_as_numbers(tmp_path, marker):
    rows = [row if n % 5 else row | {"price": marker} for n, row in enumerate(clicks(2000))]
    config = inferred(path := saved(tmp_path / "d.csv", rows))
    assert (config.features.numeric, config.features.missing) == (("price",), {"price": (marker,)})
    model = Model(train(config, Data([str(path)])))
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


def test_numbers_keep_their_dot_under_a_german_locale(tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de"], check=True)
    script = (
        "import locale; from streamgrad.features.quantities import quantity_of;"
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
    assert (predictions(model, Data([file.name])) == model.predict(asked)).all()


def test_text_without_spaces_is_text_and_its_words_are_named():
    random = Random(0)
    notes = ["".join(random.choices("猫犬鳥魚赤青白黒", k=12)) + "—é" for _ in range(300)]
    events = [{"note": note, "y": n % 2} for n, note in enumerate(notes)]
    assert infer_config(events, "y").features.text == ("note",)
    shares = Learned(make_config(text=["note"]), events).model.explain({"note": "猫—É"})
    assert set(shares) == {"intercept", "note=猫", "note=é"}


# Tables as tools write them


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
        train(CLICKS, Data([str(first), str(second)]))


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
        predictions(model, Data([str(path)])) == model.predict({"note": n} for n in notes)
    ).all()


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_that_unpacks_to_gigabytes_is_read_in_small_batches(tmp_path, nested):
    texts = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 200_000])
    column = pa.ListArray.from_arrays(np.arange(20_001, dtype=np.int32), texts) if nested else texts
    path = tmp_path / "big"
    parquet.write_table(pa.table({"t": column}), path, store_schema=False, write_statistics=False)
    sizes = [len(batch.events) for batch in read_files([str(path)], Files())]
    assert sum(sizes) == 20_000 and max(sizes) * 200_000 < 40e6


# Absent fields


@pytest.mark.parametrize(
    ("named", "near"), [("Price", "price"), ("prise", "price"), ("a.price", "price")]
)
def test_a_field_that_never_comes_is_an_error_that_names_its_near_match(tmp_path, named, near):
    data = save(tmp_path / "d.jsonl", clicks(100))
    with pytest.raises(DataError, match=f'has "{named}"; did you mean "{near}"'):
        train(make_config(numeric=[named], categorical=["shop"]), data)


def test_a_field_that_is_always_null_or_has_no_near_match_is_missing(tmp_path, caplog):
    data = save(tmp_path / "d.jsonl", [row | {"prices": None} for row in clicks(4000)])
    state = train(make_config(numeric=["prices", "weight"], categorical=["shop"]), data)
    assert 'No event has "weight"' in caplog.text
    assert status_of(state, {})["empty_fields"] == ["prices", "weight"]


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({}, r'none of the model\'s fields \("price", "shop"\)'),
        ({"cost": 5, "shops": 1, "y": 1}, 'it has "shops": did you mean "shop"'),
        ({"order": {"price": 5}}, 'it has "order.price": did you mean "price"'),
        ({"Price": 5, "shop": 1}, 'has "Price" where the model reads "price"'),
    ],
)
def test_an_event_without_the_models_fields_gets_an_error_by_every_route(event, message):
    model = Learned(CLICKS, clicks(100)).model
    routes = [model.predict_one, model.explain, lambda e: model.predict([e])]
    routes += [lambda e: model.rank({}, [e, e]), lambda e: model.predict(pa.Table.from_pylist([e]))]
    for route in routes:
        with pytest.raises(DataError, match=message):
            route(event)


def test_an_event_that_names_a_field_is_scored_though_it_has_no_value():
    model = Learned(CLICKS, clicks(100)).model
    events = [{"price": None}, {"shop": []}, {"price": "NA", "Price": 5}]
    assert len({*map(model.predict_one, events), *model.predict(events)}) == 1
    assert len(model.rank({"shop": 1}, [{"price": 1}, {"id": 2}]).results) == 2


def test_a_server_refuses_such_events_and_names_a_field_that_vanishes(tmp_path):
    save_state(Learned(CLICKS, clicks(2000)).state, path := tmp_path / "model")
    with Server(tmp_path, "--model", path) as server:
        status, answer = server.send("/predict", {"events": [{"price": 1}, {"prise": 1}]})
        assert (status, answer["field"]) == (422, "events[1]")
        assert 'did you mean "price"' in answer["error"]
        assert server.ask("/healthz")["vanished_fields"] == []
        for _ in range(130):
            server.ask("/predict", {"events": [{"shop": 1}]})
        assert 'The latest requests lack "price"' in server.log_path.read_text()
        assert 'streamgrad_field_vanished{field="price"} 1' in server.ask("/metrics")
        server.ask("/predict", {"events": [{"shop": 1, "price": 2}]})
        assert server.ask("/healthz")["vanished_fields"] == []


def as_json_pipeline(pipeline, features='numeric = ["price"]\ncategorical = ["shop"]'):
    kafka = f'[kafka]\n"bootstrap.servers" = "{pipeline.broker}"'
    source = f'[source]\ntopic = "{pipeline.name}"\nformat = "json"'
    tables = [f'name = "{pipeline.name}"', kafka, source, '[label]\nfield = "y"', "[features]"]
    pipeline.config_path.write_text("\n".join([*tables, features]))


def test_a_pipeline_names_a_misspelt_field_and_one_that_vanishes(pipeline, capfd):
    as_json_pipeline(pipeline, 'numeric = ["Price"]\ncategorical = ["shop"]')
    pipeline.publish(encode_json(clicks(2500)), partitions=1)
    assert 'has "Price"; did you mean "price"' in pipeline.run("run", "--until-end", fails=True)
    assert pipeline.report("status")["learned"] == 0

    pipeline.edit(f'name = "{pipeline.name}"', f'name = "{pipeline.name}b"')
    pipeline.edit("Price", "price")
    assert pipeline.report("run", "--until-end")["vanished_fields"] == []
    pipeline.publish(encode_json({"shop": row["shop"], "y": row["y"]} for row in clicks(500)))
    port = free_port()
    pipeline.start("run", "--metrics-port", port)
    wait_for(lambda: 'lack what nearly all before had: "price"' in pipeline.run("status"))
    wait_for(lambda: 'The latest events lack "price"' in capfd.readouterr().err)
    with urlopen(f"http://127.0.0.1:{port + 1}/metrics") as page:
        assert b'streamgrad_field_vanished{field="price"' in page.read()


# Refusals, and plain words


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


@pytest.mark.parametrize(
    ("encode", "form"),
    [
        (lambda rows: json.dumps(json.dumps(rows[0])), "double-encoded JSON"),
        (json.dumps, "an array of events"),
        (lambda rows: "\n".join(map(json.dumps, rows)), "several JSON lines"),
    ],
)
def test_a_topic_of_another_form_is_refused_by_its_name_with_an_event(pipeline, encode, form):
    as_json_pipeline(pipeline)
    pipeline.publish([payload := encode([{"price": 1, "y": 0}] * 2).encode()] * 1000)
    init = ["init", "--topic", pipeline.name, "--label", "y", "--bootstrap", pipeline.broker]
    for said in (pipeline.run("run", "--until-end", fails=True), streamgrad(*init, fails=True)):
        assert form in said and payload.decode().replace("\n", "\\n") in said


def test_a_label_that_leaves_false_out_gives_no_model_of_one_class(tmp_path):
    rows = [row if row["y"] else {"price": row["price"], "shop": 1} for row in clicks(500)]
    data = save(tmp_path / "d.jsonl", rows)
    for attempt in (lambda: inferred(*data.paths), lambda: train(CLICKS, data)):
        with pytest.raises(DataError, match="--label 'y != null'"):
            attempt()
    assert trained(*data.paths, label="y != null").state.head.total("learned") == 500


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_model_that_is_no_better_than_a_constant_is_called_that(tmp_path, solver):
    noise = [row | {"y": Random(n).randrange(2)} for n, row in enumerate(clicks(6000))]
    options = ["--label", "y", "--solver", solver, "-o", tmp_path / "m"]
    for rows in (noise, clicks(6000)):
        said = streamgrad("train", saved(tmp_path / "d.csv", rows), *options)
        assert ("o better than a constant" in said) == (rows is noise)


def test_one_class_and_a_short_last_block_are_put_plainly():
    steady = status_of(Learned(CLICKS, [row | {"y": 0} for row in clicks(3000)]).state, {})
    assert steady["advice"].startswith("The label has shown only one class, the negative one")
    assert str(steady["baseline_loss"]) == "0.0"
    rows = clicks(3002)
    rows[5]["y"] = rows[2500]["y"] = None
    for count in (3001, 3002, 3003):
        advice = status_of(Learned(CLICKS, [*rows, rows[0]][:count]).state, {})["advice"]
        assert "over the last 1," in advice or "over the last 99" in advice
