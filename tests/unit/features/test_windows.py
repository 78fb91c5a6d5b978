"""[windows]: what they hold, and that every route and every merge agrees on it."""

import math
from random import Random

import numpy as np
import pytest

from streamgrad import load
from streamgrad.api import Model
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.config import parse_config
from streamgrad.errors import ConfigError, DataError
from streamgrad.features.computed.lanes import lanes_of
from streamgrad.features.spec import Spec
from streamgrad.files.in_memory import DictStream
from streamgrad.model.file import save_state
from streamgrad.training.online.rounds import Rounds
from streamgrad.training.online.train import train
from testbed.computed import computed_values, computing, window_totals
from testbed.learning import as_slice
from testbed.pipeline import report, streamgrad

START = 1_700_000_000
WINDOWS = {
    "count": {"by": "card", "over": "10m"},
    "spent": {"by": ["card", "shop"], "over": "1h", "sum": "amount"},
    "usual": {"by": "card", "over": "1h", "mean": "amount"},
    "idle": {"by": "card", "since_last": True},
    "rate": {"by": "shop", "over": "1h", "mean": "y"},
}


def payments(count, seed=0, cards=30):
    random, time = Random(seed), START
    return [
        {
            "at": (time := time + random.randrange(20)),
            "card": random.choice([None, *range(cards)]),
            "shop": random.randrange(3),
            "amount": random.choice([None, 5, 20.5, 300]),
            "y": int(random.random() < 0.3),
        }
        for _ in range(count)
    ]


def by_definition(events, at, window, known_s=0):
    event, keys = events[at], [window["by"]] if type(window["by"]) is str else window["by"]
    earlier = [e for e in events[:at] if all(e[key] == event[key] for key in keys)]
    if any(event[key] is None for key in keys):
        return math.nan
    if "since_last" in window:
        return event["at"] - earlier[-1]["at"] if earlier else math.nan
    field, span = window.get("sum") or window.get("mean"), {"10m": 600, "1h": 3600}[window["over"]]
    if field == "y" and known_s:  # in whole epochs of half the delay
        earlier = [
            e for e in earlier if e["at"] // (known_s / 2) <= event["at"] // (known_s / 2) - 3
        ]
    values = [(e[field] if field else 1, math.exp((e["at"] - event["at"]) / span)) for e in earlier]
    total = sum(value * share for value, share in values if value is not None)
    count = sum(share for value, share in values if value is not None)
    return total if "mean" not in window else total / count if count > 0.01 else math.nan


@pytest.mark.parametrize("delay_s", [0, 300])
def test_windows_hold_the_decayed_sums_of_earlier_events(delay_s):
    events, config = payments(500), computing(windows=WINDOWS, label={"delay": f"{delay_s}s"})
    found = computed_values(config, events, 37)
    for name, window in WINDOWS.items():
        expected = [by_definition(events, at, window, delay_s) for at in range(len(events))]
        np.testing.assert_allclose(found[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("delay", [0, 40, "10m"])
def test_no_event_sees_a_label_that_has_not_arrived(delay):
    events = payments(400)
    config = computing(windows={"rate": WINDOWS["rate"]}, label={"delay": delay})
    flipped = [
        event | {"y": 1 - event["y"]} if n >= 200 else event for n, event in enumerate(events)
    ]
    before, after = (computed_values(config, each)["rate"] for each in (events, flipped))
    first = np.flatnonzero(~np.isclose(before, after, equal_nan=True))[0]
    waited = events[first]["at"] - events[200]["at"] if delay == "10m" else first - 200
    amount = 600 if delay == "10m" else delay
    assert amount < waited <= 1.5 * amount + (100 if delay == "10m" else 10)


def test_what_the_label_is_derived_from_waits_as_the_label_does():
    events = [event | {"took": event["y"] * 60} for event in payments(100)]
    windows = {"slow": {"by": "shop", "over": "1h", "mean": "took"}}
    config = computing({"y": "took > 15"}, windows, label={"delay": 60})
    assert np.isnan(computed_values(config, events)["slow"][:60]).all()


@pytest.mark.parametrize("years", [0.5, 70, -40])
def test_a_wild_time_does_not_blind_a_key(years):
    events = [{"at": START + 60 * n, "card": 1, "y": 0} for n in range(200)]
    events[100]["at"] += int(years * 365 * 86_400)
    counts = computed_values(computing(windows={"count": WINDOWS["count"]}), events)["count"]
    assert not np.isnan(counts[101:]).any() and counts[-1] == pytest.approx(counts[99], rel=0.01)


def test_a_full_table_forgets_the_idlest_keys_and_says_so():
    events = [
        {"at": START + n / 100, "card": 0 if n % 10 == 0 else n, "y": n % 2} for n in range(20_000)
    ]
    config = computing(
        windows={"count": {"by": "card", "over": "3660d"}}, model={"window_keys": 250}
    )
    counts = computed_values(config, events)["count"]
    assert counts[-10] == pytest.approx(1999, rel=1e-4) and not counts[1::10].any()
    assert 17_000 < train(config, DictStream(events)).keys_crowded_out < 18_000


def by_workers(config, events, workers, events_a_batch):
    rounds = Rounds(config, workers, keeps_windows=True)
    decoder = JsonDecoder(rounds.model.spec.tree())
    for start in range(0, len(events), events_a_batch):
        rounds.learn(as_slice(decoder.decode(encode_json(events[start : start + events_a_batch]))))
    return rounds.finish()


@pytest.mark.parametrize("workers", [1, 4])
def test_workers_windows_add_up_to_those_of_one_pass(workers):
    events, config = payments(6000, cards=900), computing(windows=WINDOWS, label={"delay": "5m"})
    model, alone = by_workers(config, events, workers, 700), train(config, DictStream(events))
    lanes, end = lanes_of(model.spec).lanes, events[-1]["at"]
    expected = window_totals(alone.windows, lanes, end)
    assert window_totals(model.windows, lanes, end) == pytest.approx(expected, rel=1e-9, abs=1e-30)
    if workers == 1:
        assert (
            Model(model).predict(events[-50:]).tolist()
            == Model(alone).predict(events[-50:]).tolist()
        )


def test_events_that_wait_for_a_new_class_are_counted_once():
    events = [event | {"y": "abc"[n % 2 + (n > 2500)]} for n, event in enumerate(payments(3000))]
    config = computing(windows={"count": WINDOWS["count"]}, model={"loss": "multiclass"})
    model, alone = by_workers(config, events, 1, 700), train(config, DictStream(events))
    assert len(model.classes) == 3
    assert sorted(model.windows["sums"].ravel()) == sorted(alone.windows["sums"].ravel())


def write_events(path, events):
    path.write_bytes(b"\n".join(encode_json(events)))
    return path


def test_the_worker_python_and_predict_give_one_number(tmp_path):
    events = payments(3001)
    config = computing({"ratio": "amount / usual"}, WINDOWS, label={"delay": "5m"})
    save_state(train(config, DictStream(events[:-1])), tmp_path / "model")
    learned_by = []
    rounds = Rounds(config, 1, on_scores=learned_by.append, keeps_windows=True)
    rounds.learn(as_slice(JsonDecoder(rounds.model.spec.tree()).decode(encode_json(events))))
    model, asked = load(tmp_path / "model"), [events[-1]] * 2
    printed = streamgrad("predict", tmp_path / "model", write_events(tmp_path / "e.jsonl", asked))
    one = model.predict_one(events[-1])
    assert list(map(float, printed.split())) == model.predict(asked).tolist() == [one, one]
    assert learned_by[-1].predictions[-1] == pytest.approx(one, rel=1e-6)
    assert model.predict_one(events[-1] | {"card": "new"}) != one
    assert sum(model.explain(events[-1]).values()) == pytest.approx(
        math.log(one / (1 - one)), abs=1e-5
    )


CONFIG = """
label = { field = "y", time = "at" }
windows.count = { by = "card", over = "10m" }
features.numeric = ["count"]
model = { bits = 12, window_keys = 5000 }
"""


def bursts(count, seed=0):
    events = payments(count, seed)
    counts = computed_values(parse_config(CONFIG), events)["count"]
    return [event | {"y": int(found > 2)} for event, found in zip(events, counts, strict=True)]


@pytest.mark.parametrize("solver", ["sgd", "lbfgs"])
def test_a_file_in_any_order_gives_the_windows_of_time_order(tmp_path, solver):
    events = [event | {"at": event["at"] + n / 1e4} for n, event in enumerate(bursts(6000))]
    (config := tmp_path / "c.toml").write_text(CONFIG)
    ordered = write_events(tmp_path / "a.jsonl", events[:5000])
    by_card = write_events(
        tmp_path / "b.jsonl", sorted(events[:5000], key=lambda e: str(e["card"]))
    )
    later, losses = write_events(tmp_path / "later.jsonl", events[5000:]), []
    for path in (ordered, by_card):
        streamgrad("train", path, "-c", config, "-o", tmp_path / "model", "--solver", solver)
        losses += [
            report("evaluate", tmp_path / "model", each)["log_loss"] for each in (later, path)
        ]
    assert losses[:2] == losses[2:] and max(losses) < 0.15
    assert load(tmp_path / "model").state.windows["key"].any()


def test_rows_that_cannot_be_sorted_are_refused():
    events = payments(3000)
    with pytest.raises(DataError, match='in the order of "at"'):
        train(parse_config(CONFIG), DictStream(events[::-1]), on_predictions=lambda *_: None)


def test_a_file_without_times_is_told_to_name_them(tmp_path):
    (config := tmp_path / "c.toml").write_text(CONFIG.replace(', time = "at"', ""))
    (data := tmp_path / "d.csv").write_text("card,y\n1,0\n")
    assert "label.time" in streamgrad("train", data, "-c", config, "-o", tmp_path / "m", fails=True)


def test_a_changed_window_is_another_model():
    old, new = (Spec.of(parse_config(CONFIG.replace("10m", span))) for span in ("10m", "1h"))
    assert [text.split()[0] for text in new.differences(old)] == ["windows.count"]


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ('by = "card", ovre = "1h"', 'windows.w: unknown key "ovre"; did you mean "over"'),
        ('by = "card", over = "soon"', 'such as over = "1h"'),
        ('by = "y", over = "1h"', "computed from the label"),
        ('by = "w", over = "1h"', "computed from itself"),
        ('by = "card", over = "1h", sum = "a", mean = "a"', "either sum or mean"),
    ],
)
def test_a_wrong_window_is_refused_with_its_cause(window, message):
    with pytest.raises(ConfigError) as caught:
        parse_config(f"label.field = 'y'\nfeatures.numeric = ['w']\nwindows.w = {{ {window} }}")
    assert message in str(caught.value)
