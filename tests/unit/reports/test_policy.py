"""`evaluate --policy` estimates a model's earnings from logs, or says that it cannot."""

import json

import numpy as np

from streamgrad.model.file import save_state
from testbed.learning import Learned, make_config, rows_of
from testbed.pipeline import report, streamgrad
from testbed.policy_trial import logged_examples, models, policy_trial


def test_the_intervals_hold_the_simulators_truth():
    held = sum(np.array(policy_trial("search", seed, 3000)) for seed in range(6))
    assert min(held[:2]) >= 5 and not held[2]


def test_logs_that_never_explored_support_no_estimate_of_another_model(tmp_path):
    save_state(models("search")[0], tmp_path / "model")
    lines = map(json.dumps, logged_examples("search", 0, 4000, explore=0.0))
    (logs := tmp_path / "logs.jsonl").write_text("\n".join(lines))
    found = report("evaluate", tmp_path / "model", logs, "--policy")
    assert found["doubly_robust"] is None and "next to no chance" in found["unsupported"]


def test_any_table_of_random_choices_can_be_used(tmp_path):
    random = np.random.default_rng(0)
    items, segments = random.choice(3, 20_000, p=[0.6, 0.3, 0.1]), random.integers(2, size=20_000)
    labels = random.random(20_000) < 0.1 + 0.4 * (items == segments + 1)
    events = rows_of(item=items, segment=segments, p=np.array([0.6, 0.3, 0.1])[items], y=labels * 1)
    config = make_config(categorical=["item"], crosses=[["item", "segment"]])
    save_state(Learned(config, events[:10_000]).state, model := tmp_path / "model")
    lines = ["item,segment,p,y", *(",".join(map(str, e.values())) for e in events[10_000:])]
    (logs := tmp_path / "logs.csv").write_text("\n".join(lines))
    found = report("evaluate", model, logs, "--policy", "--action", "item", "--probability", "p")
    for estimate in (found["self_normalised"], found["doubly_robust"]):
        assert found["logged"]["high"] < 0.45 < estimate["low"] < 0.5 < estimate["high"] < 0.55
    assert "--action" in streamgrad("evaluate", model, logs, "--policy", fails=True)
