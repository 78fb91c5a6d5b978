import json
from random import Random

import msgspec
import numpy as np
import pytest

from streamgrad.autoconfig.infer import infer_config
from streamgrad.codecs.json.decoder import JsonDecoder
from streamgrad.codecs.json.encoder import encode_json
from streamgrad.errors import ConfigError
from streamgrad.events.paths import FieldTree
from streamgrad.events.stream import Positions
from streamgrad.features.spec import Spec
from streamgrad.features.stages.duplicates import Duplicates
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import report, streamgrad

ROWS = [
    {"event": "view", "n": 1, "at": "2024-01-05", "tags": ["a", "b"]},
    {"event": "click", "n": "7.0", "at": 1_800_000_000_000, "tags": []},
    {"event": "a and b", "n": 2.5, "unit price": 3},
    {"event": "NA", "n": "many"},
]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('event = "view"', [0]),
        ("event == view", [0]),
        ("event != 'view'", [1, 2, 3]),
        ('event in ["click", "a and b"]', [1, 2]),
        ('event not in ["click"] and n>1', [2]),
        ("n = 7", [1]),
        ("n = 2.50", [2]),
        ("n <= 2.5", [0, 2]),
        ('at >= "2025-01-01"', [1]),
        ("event = null", [3]),
        ("unit price != null", [2]),
        ('tags = "b"', [0]),
    ],
)
def test_a_filter_skips_the_rest(text, kept):
    events = [row | {"x": 1, "y": 1} for row in ROWS]
    learned = Learned(make_config({"filter": text}, numeric=["x"]), events)
    assert np.flatnonzero(~np.isnan(learned.predictions)).tolist() == kept
    assert learned.state.head.total("skipped") == len(ROWS) - len(kept)
    assert np.isfinite(learned.model.predict(events)).all()


@pytest.mark.parametrize("text", ["", "event", "a = 1 or b = 2", "a in [1", "a = 1 and", "a > x"])
def test_a_filter_that_cannot_be_read_is_refused(text):
    with pytest.raises((msgspec.ValidationError, ConfigError), match=r"cannot read|needs a number"):
        Learned(make_config({"filter": text}, numeric=["x"]), [{"x": 1, "y": 1}])


@pytest.mark.parametrize(
    ("rule", "values"),
    [("> 15", ["15", 15.5]), ('= "won"', ["lost", "won"]), ("!= null", [None, "2024-01-01"])],
)
def test_a_comparison_gives_the_model_of_the_plain_label(rule, values):
    events, features = clicks(3000), {"numeric": ["price"], "categorical": ["shop"]}
    spelled = [event | {"y": values[event["y"]]} for event in events]
    compared = Learned(make_config({"positive_if": rule}, **features), spelled, batch_events=77)
    assert (compared.weights == Learned(make_config(**features), events).weights).all()


def test_a_label_that_cannot_be_compared_is_a_reject():
    events = [{"x": 1, "y": value} for value in (20, None, "NA", "soon")]
    learned = Learned(make_config({"positive_if": "> 15"}, numeric=["x"]), events)
    assert [reject.reason for reject in learned.rejects] == ["no_label"] * 3


@pytest.mark.parametrize("window", [1, 7, 100])
def test_an_id_is_a_duplicate_exactly_within_the_window(window):
    random, config = Random(window), make_config({"id": "id", "id_window": window}, numeric=["x"])
    spec = Spec.of(config)
    ids = [random.choice([None, *range(2 * window + 1)]) for _ in range(5000)]
    owners = np.array([random.randrange(2) for _ in ids], np.int32)
    offsets, latest, expected = np.zeros(len(ids), np.int64), {}, []
    ends = [0, 0]
    for at, (name, owner) in enumerate(zip(ids, owners.tolist(), strict=True)):
        offsets[at] = offset = ends[owner] + random.choice(
            [0, 0, 0, 0, 1, 3 * window * (at % 50 == 0)]
        )
        expected.append(name is not None and offset - latest.get((owner, name), -1e9) <= window)
        latest[owner, name], ends[owner] = offset, offset + 1
    cells = JsonDecoder(FieldTree(spec.fields)).decode(encode_json({"id": name} for name in ids))
    assert Duplicates(spec, 2).apply(cells, Positions(owners, offsets)).status.tolist() == expected
    assert 500 < sum(expected) < 4500


def change(operation, row):
    before, after = (row, None) if operation == "d" else (None, row)
    return {"before": before, "after": after, "source": {"db": "shop"}, "op": operation}


@pytest.mark.parametrize(("is_wrapped", "prefix"), [(False, ""), (True, ""), (True, "payload.")])
def test_debezium_rows_are_learned_and_deletes_and_tombstones_skipped(is_wrapped, prefix):
    events = [change(operation, {"x": 2, "y": 1}) for operation in "crud"] + [None]
    if is_wrapped:
        events = [event and {"schema": {"type": "struct"}, "payload": event} for event in events]
    config = make_config({"field": f"{prefix}after.y"}, numeric=[f"{prefix}after.x"])
    head = Learned(config, events).state.head
    assert [head.total(name) for name in ("learned", "skipped", "rejected")] == [3, 2, 0]


def test_init_judges_only_the_examples():
    rows = [row | {"__deleted": "false"} for row in clicks(200)]
    inferred = infer_config([*rows, *[{"price": "gone", "__deleted": "true"}] * 200], "y")
    assert inferred.label.filter == "__deleted != true"
    assert inferred.features.numeric == ("price",)
    assert "__deleted" not in inferred.features.fields


def test_a_file_is_filtered_deduplicated_and_still_gets_a_prediction_a_row(tmp_path):
    data, config, model = (tmp_path / name for name in ("log.jsonl", "log.toml", "log.model"))
    views = [
        row | {"id": n, "event": "view", "y": 30 * row["y"]} for n, row in enumerate(clicks(300))
    ]
    # The other kind of event shares the id and comes first, yet makes no view a duplicate.
    rows = [row for view in views for row in ({"id": view["id"], "event": "bid"}, view, view)]
    data.write_text("\n".join(map(json.dumps, rows)))
    flags = ("--label", "y > 15", "--filter", "event = view", "--id", "id")
    config.write_text(streamgrad("init", data, *flags))
    status = report("train", data, "-c", config, "-o", model)
    assert (status["learned"], status["skipped"], status["rejected"]) == (300, 600, 0)
    assert np.isfinite(np.array(streamgrad("predict", model, data).split(), float)).sum() == 900
