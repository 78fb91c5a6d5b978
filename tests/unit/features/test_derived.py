"""[derived]: the parser, and what expressions give."""

import json
from datetime import UTC, datetime
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from streamgrad.codecs.avro.decoder import AvroDecoder
from streamgrad.config import parse_config
from streamgrad.errors import ConfigError, DataError
from streamgrad.features.spec import Spec
from streamgrad.features.stages import Stages
from testbed.computed import columns_of, computed_values, computing
from testbed.learning import Learned, clicks, rows_of
from testbed.random_avro import record, write
from testbed.random_expressions import random_expression, reference_value


def values(expression, events, **features):
    found = computed_values(
        computing({"x": expression}, **features), [e | {"y": 1} for e in events]
    )
    return [None if value != value else value for value in found["x"].tolist()]


def test_random_expressions_give_what_python_does():
    random = Random(0)
    events = [
        {name: random.choice([None, 0, 1, -2.5, 7, 1e3]) for name in "abc"} for _ in range(30)
    ]
    derived = {f"x{n}": random_expression(random) for n in range(150)}
    found = computed_values(computing(derived), [event | {"y": 1} for event in events])
    for name, text in derived.items():
        expected = [reference_value(text, event) for event in events]
        np.testing.assert_allclose(found[name], expected, rtol=1e-12, err_msg=text)
    assert 0.2 < np.isnan(list(found.values())).mean() < 0.8


@pytest.mark.parametrize(
    ("expression", "event", "expected"),
    [
        ("1 + 2 * a - -4 / 2", {"a": 3}, 9),
        ("a - 1 - 1", {"a": "3"}, 1),
        ("a / b", {"a": 1, "b": 0}, None),
        ("log(a)", {"a": 0}, None),
        ("max(a, b)", {"a": 1, "b": "NA"}, None),
        ("not a > 1 and b <= 2", {"a": 0, "b": 2}, 1),
        ("`unit price` * order.count", {"unit price": 2, "order": {"count": 4}}, 8),
        ("a == 'US'", {"a": " US"}, 1),
        ("a != b", {"a": 7.0, "b": "7"}, 0),
        ("a == b", {"a": "x", "b": "y"}, 0),
        ("a == true", {"a": "yes"}, 1),
        ("(a - b) / 1d", {"a": "2024-03-02T12:00:00Z", "b": "2024-03-01"}, 1.5),
        ("a - b", {"a": "2024-03-01T00:00:30Z", "b": 1709251200000}, 30),
        ("len(a)", {"a": "héé"}, 3),
        ("len(a)", {"a": 12345}, 5),
        ("len(a)", {"a": ["long word"]}, 1),
        ("len(a)", {"a": []}, 0),
        ("len(a)", {"a": [{"b": 1, "c": [1, 2]}, {}, None]}, 3),
        ("len(a) + b", {"b": 1}, None),
    ],
)
def test_an_expression_gives(expression, event, expected):
    assert values(expression, [event]) == [expected]


def test_two_fields_are_compared_as_loosely_as_either_is_read():
    events = [{"a": "US", "b": "us"}]
    assert values("a == b", events, loose=["b"]) == [1] and values("a == b", events) == [0]


def test_times_in_any_unit_meet_in_seconds():
    events = [{"a": 1709251230000, "b": unit * 1709251200} for unit in (1, 10**3, 10**6)]
    assert values("a - b", events, time_format={"a": "ms"}) == [30, 30, 30]


@pytest.mark.parametrize("zone", ["Europe/Paris", "Australia/Lord_Howe", "Asia/Kathmandu", "UTC"])
def test_local_hours_follow_summer_time(zone):
    seconds = np.append(
        Random(0).sample(range(10**9, 3 * 10**9), 500), 1711846800 + np.arange(-2, 2)
    )
    local = [datetime.fromtimestamp(second, UTC).astimezone(ZoneInfo(zone)) for second in seconds]
    found = values(f"hour(a, '{zone}') + 24 * weekday(a, '{zone}')", rows_of(a=seconds * 1000))
    assert found == [moment.hour + 24 * moment.weekday() for moment in local]


def test_a_list_has_one_length_in_every_format():
    config, lists = computing({"x": "len(a)"}), [[], ["abc"], ["a", None, "c"]]
    spec, schema = (
        Spec.of(config),
        record(a={"type": "array", "items": ["null", "string"]}, y="int"),
    )
    events = [{"a": items, "y": 1} for items in lists]
    cells = AvroDecoder(schema, spec.tree()).decode([write(schema, event) for event in events])
    assert columns_of(spec, [Stages(spec, True).apply(cells)])["x"].tolist() == [0, 1, 3]
    model = Learned(config, events * 50 + [{"a": ["a"] * 9, "y": 0}] * 50).model
    one_by_one = list(map(model.predict_one, events))
    assert model.predict(pa.Table.from_pylist(events)).tolist() == one_by_one
    assert len(set(one_by_one)) == 3


def test_a_derived_field_can_be_the_label_the_filter_and_part_of_a_cross():
    derived = {
        "late": "took - planned > 15",
        "is_long": "planned > 50",
        "band": "floor(price / 10)",
    }
    label = {"field": "late", "filter": "is_long = true"}
    config = computing(derived, label=label, numeric=[], crosses=[["band", "shop"]])
    events = [
        e | {"planned": 40 + n % 2 * 20, "took": 60 + 30 * e["y"]}
        for n, e in enumerate(clicks(9000))
    ]
    learned = Learned(config, events)
    assert [learned.state.head.total(kind) for kind in ("learned", "skipped")] == [4500, 4500]
    cheap, dear = learned.model.predict([{"price": price, "shop": 3} for price in (12, 48)])
    assert cheap > 0.6 > 0.3 > dear and learned.model.fields == ("price", "shop")


def test_text_where_a_number_is_needed_names_the_field():
    learned = Learned(computing({"x": "a / b"}), [{"a": 1, "b": b, "y": 1} for b in (1, 2, "two")])
    assert [reject.message for reject in learned.rejects] == ['"b" is not a number']
    with pytest.raises(DataError, match='"b" is not a number'):
        learned.model.predict_one({"a": 1, "b": "two"})


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("__import__('os').system('x')", 'no function "__import__"'),
        ("exec(a)", 'no function "exec"'),
        ("lgo(a)", 'did you mean "log"'),
        ("a +", "expected a field, a number or a function at the end"),
        ("a b", "expected an operator at character 3"),
        ("a < b < c", '"and" between comparisons'),
        ("a + 'b'", "can only be compared"),
        ("hour(a, 'Europe/Pariss')", 'did you mean "Europe/Paris"'),
        ("hour(a, '../../etc/passwd')", "no time zone"),
        ("min(a)", "min takes 2 to 20"),
        ("(" * 400 + "a" + ")" * 400, "over 50 operations deep"),
        ("a" + "+a" * 400, "over 50 operations deep"),
        ("x + 1", '"x" is computed from itself'),
        ("y * 2", 'computed from the label "y"'),
    ],
)
def test_a_wrong_expression_is_refused_with_its_cause(expression, message):
    text = f"label.field = 'y'\nfeatures.numeric = ['x']\nderived.x = {json.dumps(expression)}"
    with pytest.raises(ConfigError) as caught:
        parse_config(text)
    assert message in str(caught.value)
