"""Each kind of feature learns what only it can, and is named rightly."""

import math
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from random import Random

import numpy as np
import pytest

from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.events.cells import FLOAT, INTEGER
from streamgrad.events.values.categories import category_of
from streamgrad.events.values.numerals import NOT_PARSED
from streamgrad.events.values.readings import usual_readings
from streamgrad.events.values.times import NO_TIME
from streamgrad.features.featurize import Featurizer
from streamgrad.features.scaling import read_scaling
from streamgrad.features.spec import Spec
from testbed.learning import Learned, log_loss, make_config
from tests.fuzz import targets as fuzzed
from tests.fuzz.probes import number_of_text, time_of_text

WORDS = ["red", "green", "blue", "phone", "case", "pro", "mini", "max", "zoom", "fold"]
MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def crossed(random):
    a, b = random.randrange(2), random.randrange(2)
    return {"a": a, "b": b, "y": a != b}


def sloped(random):
    a, x = random.randrange(2), random.gauss(50, 10)
    return {"a": a, "x": x, "y": (x > 50) == a}


def ordered(random):
    words = random.sample(["dog", "Bites", "man"], 3)
    return {"a": ", ".join(words), "y": words[:2] == ["dog", "Bites"]}


def matched(random):
    query, name = f"w{random.randrange(10**6)}", [f"w{random.randrange(10**6)}", "case"]
    is_match = random.random() < 0.5
    return {"a": query.upper(), "b": " ".join([*name, *[query] * is_match]), "y": is_match}


def listed(random):
    tags = random.sample(WORDS, 3)
    return {"a": tags, "y": "red" in tags}


def mapped(random):
    values = {word: random.choice(["on", "off"]) for word in WORDS[:3]}
    return {"a": values, "y": values["red"] == "on"}


def counted(random):
    counts = {word: random.choice([0, 1000]) for word in WORDS[:3]}
    return {"a": counts, "y": counts["red"] > 0}


def timed(random):
    moment = MONDAY + timedelta(seconds=random.randrange(10**9))
    spellings = moment.isoformat(), moment.timestamp(), int(moment.timestamp() * 1000)
    return {"a": random.choice(spellings), "y": moment.hour < 6 or moment.weekday() == 6}


def bent(random):
    x = random.gauss(2000, 10)
    return {"x": x, "y": abs(x - 2000) < 7}


@pytest.mark.parametrize(
    ("draw", "features"),
    [
        (crossed, {"crosses": [["a", "b"]]}),
        (sloped, {"numeric": ["x"], "crosses": [["a", "x"]]}),
        (ordered, {"text": ["a"], "ngrams": 3}),
        (matched, {"overlaps": [["a", "b"]]}),
        (listed, {"categorical": ["a"]}),
        (mapped, {"categorical": ["a"]}),
        (counted, {"numeric": ["a"]}),
        (timed, {"time": ["a"]}),
        (bent, {"numeric": ["x"]}),
    ],
)
def test_a_kind_of_feature_learns_its_pattern_and_explains_it(draw, features):
    random = Random(0)
    events = [draw(random) for _ in range(7000)]
    model = Learned(make_config(model={"bits": 20}, **features), events[:6000]).model
    assert log_loss(model, events[6000:]) < 0.2
    shares = model.explain(events[0])
    assert 1 / (1 + math.exp(-sum(shares.values()))) == pytest.approx(model.predict_one(events[0]))
    assert not any("?" in name for name in shares)


def test_features_are_named_by_field_and_value():
    config = make_config(
        numeric=["x"], categorical=["a"], text=["t"], time=["w"], crosses=[["a", "t"]]
    )
    event = {"x": 3, "a": "Oslo", "t": "Über-café ÜBER", "w": "2024-01-01T23:30:00-02:00", "y": 1}
    model = Learned(config, [event | {"x": x} for x in range(20)]).model
    assert set(model.explain(event)) == {
        *("intercept", "x", "a=Oslo", "t=über", "t=café", "a=Oslo & t=über", "a=Oslo & t=café"),
        *("w.hour=01", "w.weekday=Tue", "w.date=2024-01-02", "w.date and hour=2024-01-02T01"),
    }


def test_crossed_lists_past_the_limit_are_rejected():
    lists = dict.fromkeys("abc", tuple(range(5000))) | {"y": 1}
    fitting = {"a": list(range(300)), "b": list(range(300)), "c": 1, "y": 1}
    learned = Learned(make_config(crosses=[["a", "b", "c"]]), [fitting, fitting, lists, fitting])
    assert [(reject.offset, reject.reason) for reject in learned.rejects] == [
        (2, "too_many_features")
    ]


def test_numbers_are_read_exactly_as_python_reads_them():
    random = Random(0)
    for _ in range(5000):
        number = random.uniform(-1, 1) * 10 ** random.randint(-25, 25)
        text = random.choice(["{}", "{:.3f}", "{:.10E}", "{:+.0f}", "{:.25f}"]).format(number)
        kind, value = number_of_text(text.encode())
        assert kind in (INTEGER, FLOAT)
        assert (np.int64(value).view(np.float64) if kind == FLOAT else float(value)) == float(text)
    for _ in range(20_000):  # short ones take a path of their own
        fuzzed.number(0, bytes(random.choices(b"0123456789..-+e/:", k=random.randint(0, 10))))
    for text in ("-", ".", "1e", "1.2.3", "e5", "0x10", "1 2"):
        assert number_of_text(text.encode())[0] == NOT_PARSED


def test_long_numbers_next_to_a_tie_are_rounded_as_python_rounds_them():
    random = Random(0)
    for _ in range(5000):
        low = random.uniform(0.001, 1) * 10 ** random.randint(0, 17)
        tie = (Decimal(low) + Decimal(math.nextafter(low, math.inf))) / 2
        text = f"{Decimal(f'{tie:.{random.randint(16, 19)}g}'):f}"
        kind, value = number_of_text(text.encode())
        assert (np.int64(value).view(np.float64) if kind == FLOAT else float(value)) == float(text)


def test_a_text_has_the_features_of_its_words_wherever_they_lie():
    """Between long dashes, a word is read a character at a time, and not as a block of ASCII."""
    random, spec = Random(0), Spec.of(make_config(model={"bits": 24}, text=["t"]))
    featurizer = Featurizer(spec)

    def features(text):
        cells = JsonDecoder(featurizer.tree).decode(encode_json([{"t": text}]))
        rows = featurizer.rows(cells, read_scaling(None, spec), 0, 1, labelled=False)
        return set(rows.indices[: rows.bounds[1]].tolist())

    for _ in range(100):
        sizes = random.choices(
            [1, 2, 7, 8, 9, 15, 16, 17, 62, 63, 64, 130], k=random.randint(1, 300)
        )
        words = [
            "".join(random.choices("azAZ09", k=size)) + random.choice(["", "", "ß"])
            for size in sizes
        ]
        gaps = random.choices([" ", "/", ":", "@", "[", "`", "{", "_", "—", " " * 70], k=len(words))
        text = "".join(word + gap for word, gap in zip(words, gaps, strict=True))
        assert features(text) == features("".join(f"—{word.lower()}—" for word in words))
        assert len(features(text)) >= len({word.lower() for word in words})


def test_words_for_absence_and_truth_are_known_in_any_case():
    category = partial(category_of, usual_readings(1), 0)
    assert set(map(category, ("NA", "n/a", "NaN", "null", "None", " na "))) == {None}
    assert (category("True"), category("FALSE")) == (category(1), category(0))
    assert None not in map(category, ("nab", "nul", "nones", "na      x"))


def test_times_are_read_as_python_reads_them():
    random, epoch = Random(0), datetime(1970, 1, 1, tzinfo=UTC)
    for _ in range(2000):
        moment = epoch + timedelta(microseconds=random.randint(-(10**16), 10**16))
        precision = random.choice(["minutes", "seconds", "milliseconds", "microseconds"])
        text = moment.replace(tzinfo=None).isoformat(random.choice("T "), precision)
        text += random.choice(["Z", "+00:00", "-0330", "+11"])
        expected = (datetime.fromisoformat(text) - epoch) // timedelta(microseconds=1)
        assert time_of_text(text.encode()) == expected
    for text in ("2023-02-29", "2024-13-01", "2024-01-01T", "2024-01-01T10:00x", "20x4-01-01"):
        assert time_of_text(text.encode()) == NO_TIME
