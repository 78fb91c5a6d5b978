import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pytest

from streamgrad.autoconfig.avro_schema import infer_schema
from streamgrad.autoconfig.config_text import config_text
from streamgrad.autoconfig.infer import infer_config
from streamgrad.config import Files, Label, Source, parse_config
from streamgrad.errors import ConfigError, DataError

WORDS = ["red", "green", "blue", "small", "large", "shoe", "hat", "coat", "for", "with"]
CODES = random.Random(0).sample(range(1000, 9000), 60)


def events_with(name, make, count=600):
    """Events with a label, a harmless field, and `make(rng, row, label)` under `name`."""
    rng = random.Random(1)
    labels = [int(rng.random() < 0.3) for _ in range(count)]
    return [{name: make(rng, n, y), "noise": rng.random(), "y": y} for n, y in enumerate(labels)]


def kind_of(inferred, path):
    kinds = ("numeric", "categorical", "text", "time")
    return next((kind for kind in kinds if path in getattr(inferred.features, kind)), None)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("x", lambda rng, *_: rng.gauss(0, 1), "numeric"),
        ("x", lambda rng, *_: int(rng.expovariate(0.05)), "numeric"),
        ("x", lambda rng, *_: Decimal(rng.randrange(999)) / 10, "numeric"),
        ("x", lambda rng, *_: rng.choice(["?", "NA", rng.random()]), "numeric"),
        ("x", lambda *_: 0, "numeric"),
        ("paid", lambda rng, *_: rng.randrange(50), "numeric"),
        ("hours_per_week", lambda rng, *_: rng.randrange(50), "numeric"),
        ("distance", lambda rng, *_: rng.choice(CODES), "numeric"),
        ("price", lambda *_: None, "numeric"),
        ("x", lambda *_: None, "categorical"),
        ("x", lambda rng, *_: rng.choice(CODES), "categorical"),
        ("x", lambda rng, *_: f"{rng.randrange(50):03}", "categorical"),
        ("x", lambda rng, *_: 2**62 + rng.randrange(50), "categorical"),
        ("x", lambda rng, *_: rng.random() < 0.5, "categorical"),
        ("x", lambda rng, *_: rng.choice(["New York City", "Rio de Janeiro"]), "categorical"),
        ("userId", lambda rng, *_: rng.randrange(500), "categorical"),
        ("store", lambda rng, *_: rng.randrange(50), "categorical"),
        ("day_of_week", lambda rng, *_: rng.randrange(7), "categorical"),
        ("x", lambda rng, *_: " ".join(rng.choices(WORDS, k=6)), "text"),
        ("x", lambda _, n, y: datetime.fromtimestamp(1.7e9 + n, UTC), "time"),
        ("created_at", lambda _, n, y: 1_700_000_000_000 + n, "time"),
        ("x", lambda _, n, y: n, None),
        ("x", lambda rng, *_: f"k{rng.getrandbits(64):x}", None),
        ("order_id", lambda rng, *_: rng.getrandbits(40), None),
    ],
)
def test_a_field_has_the_same_kind_typed_or_as_text(name, make, kind, as_text):
    events = events_with(name, (lambda *args: str(make(*args))) if as_text else make)
    assert kind_of(infer_config(events, "y"), name) == kind


def test_nested_fields_get_dotted_paths():
    def order(rng, *_):
        return {
            "buyer": {"age": rng.randrange(18, 80)},
            "tags": rng.sample(WORDS, 2),
            "lines": [{"sku": rng.randrange(30), "price": rng.random()} for _ in range(2)],
            "seen": {f"page{rng.randrange(500)}": 1},
        }

    features = infer_config(events_with("order", order), "y").features
    assert features.numeric == ("order.buyer.age", "order.lines.price", "noise")
    assert features.categorical == ("order.tags", "order.lines.sku", "order.seen")


def test_only_the_row_of_a_change_event_is_used():
    rows = events_with("x", lambda rng, *_: rng.random())
    events = [{"before": row, "after": row, "op": "u", "source": {"db": "a"}} for row in rows]
    assert infer_config(events, "after.y").features.fields == ("after.x", "after.noise")


@pytest.mark.parametrize(
    "make",
    [
        lambda rng, n, y: rng.choice(["paid", "sent"] if y else ["open", "lost"]),
        lambda rng, n, y: rng.random() + y,
        lambda rng, n, y: -rng.random() - y,
        lambda rng, n, y: rng.random() if y else None,
    ],
)
def test_a_field_that_gives_the_label_away_is_flagged_and_left_out(make):
    inferred = infer_config(events_with("x", make), "y")
    assert inferred.features.fields == ("noise",)
    assert inferred.feature_notes == ('Left out (gives the label away): "x".',)


def test_a_strong_honest_field_is_kept():
    events = events_with("x", lambda rng, n, y: rng.gauss(3 * y, 1))
    assert "x" in infer_config(events, "y").features.numeric


def test_a_copy_of_a_quantity_is_left_out_unless_nothing_else_remains():
    events = events_with("x", lambda rng, *_: rng.random())
    events = [event | {"y": event["x"] * 100} for event in events]
    assert infer_config(events, "y").features.fields == ("noise",)
    alone = [{"x": event["x"], "y": event["y"]} for event in events]
    assert infer_config(alone, "y").features.fields == ("x",)


@pytest.mark.parametrize(
    ("values", "loss", "named"),
    [
        ([0, 1], "logistic", {}),
        (["-1", "1.0"], "logistic", {}),
        ([True, False], "logistic", {}),
        (["Yes", " no", "NA"], "logistic", {}),
        ([0], "logistic", {}),
        (["0", "1"] * 50 + ["label"], "logistic", {}),
        ([1, 1, 2], "logistic", {"positive": 2, "negative": 1}),
        (["Y", "Y", "N"], "logistic", {}),
        (["won", "won", "lost"], "logistic", {"positive": "won", "negative": "lost"}),
        (["None", "fraud"], "logistic", {"positive": "fraud", "negative": "None"}),
        ([" ham", "ham.", "spam"], "logistic", {"positive": "spam", "negative": ("ham", "ham.")}),
        ([-1, 0, 1], "squared", {}),
        (["1922", "1980.5", "2011"], "squared", {}),
    ],
)
def test_the_label_decides_the_loss(values, loss, named):
    inferred = infer_config([{"x": 1, "Y": value} for value in values], "y")
    assert (inferred.model.loss, inferred.label) == (loss, Label(field="Y", **named))


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([], "no events"),
        ([{"x": 1, "clickd": 1}], 'did you mean "clickd"'),
        ([{"x": 1, "clicked": ""}], "empty in every"),
        ([{"clicked": 1}], "no field but the label"),
        ([{"x": 1, "clicked": [0, 1]}], "several values"),
        ([{"x": 1, "clicked": word} for word in WORDS], "10 value.*= VALUE"),
    ],
)
def test_an_unusable_label_is_explained(events, message):
    with pytest.raises(DataError, match=message):
        infer_config(events, "clicked")


def test_the_schema_types_text_by_what_it_means():
    events = [
        {"n": "1", "price": "1.5", "zip": "02139", "user_id": "7", "at": "2024-01-01", "no": ""},
        {"n": "NA", "price": "2", "zip": "10001", "user_id": "8", "at": "2024-01-02", "no": ""},
    ]
    types = {field["name"]: field["type"] for field in infer_schema(events, "t")["fields"]}
    assert types == {
        "n": ["null", "long", "double"],
        "price": ["null", "double"],
        **{name: ["null", "string"] for name in ("zip", "user_id", "at", "no")},
    }


def test_illegal_names_become_legal_and_unique():
    schema = infer_schema([dict.fromkeys(["a.b", "a b", "a_b", "1st", "é", "价格"], 1)], "my-app")
    assert [(field["name"], field.get("column")) for field in schema["fields"]] == [
        ("a_b_2", "a.b"),
        ("a_b_3", "a b"),
        ("a_b", None),
        ("_1st", "1st"),
        ("e", "é"),
        ("field", "价格"),
    ]
    assert schema["name"] == "My_app"


def test_typed_nested_events_round_trip_through_their_schema():
    at = datetime(2024, 1, 1, tzinfo=UTC)
    events = [
        {"string": {"string": {"n": 1}}, "list": [{"on": date(2024, 1, 1)}], "any": "x", "m": {}},
        {"string": None, "list": [], "any": [1.5, True], "m": {"7": at}},
    ]
    sink = io.BytesIO()
    fastavro.writer(sink, infer_schema(events, "string"), events)
    assert list(fastavro.reader(io.BytesIO(sink.getvalue()))) == events


def text_of(inferred, name="shop", schema=None, files=Files()):  # noqa: B008
    settings = {"kafka": {"bootstrap.servers": "127.0.0.1:9092"}, "source": Source(topic="sales")}
    return config_text(inferred, name=name, schema=schema, files=files, **settings)


@pytest.mark.parametrize(
    "odd", ['a"\\', "'''", "x\n[sync]\nbad = 1", "\x1b\x7f\u2028", "é😀\U000e0001"]
)
def test_any_field_name_survives_the_config(odd):
    events = [
        {f"{odd}{k}": str(n % 3) for k in range(30)}
        | {f"{odd} id": f"k{n}", odd: odd * (1 + n % 2) + "!"}
        for n in range(60)
    ]
    inferred, schema = infer_config(events, odd), infer_schema(events, "shop")
    files = Files(names=(odd, "b"), delimiter="\t")
    text = text_of(inferred, schema=schema, files=files)
    config = parse_config(text)
    assert (config.label, config.features) == (inferred.label, inferred.features)
    assert (config.files, config.avro_schema()) == (files, schema)
    assert "Left out" in text
    assert text.replace("\n", "").isprintable()


def test_a_name_that_kafka_forbids_is_refused():
    with pytest.raises(ConfigError, match="name"):
        text_of(infer_config([{"x": 1, "y": 0}], "y"), name="my shop")
