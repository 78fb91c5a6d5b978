"""Model files, starting from one, and going back to an earlier version."""

import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

from streamgrad.api import Model
from streamgrad.errors import ConfigError, ModelError
from streamgrad.model.file import load_state, save_state
from streamgrad.producers.simulators.shipping import Shipping
from streamgrad.training.online.rounds import Rounds
from tests.learning import Learned, clicks, log_loss, make_config
from tests.pipeline import streamgrad, wait_for

CLICKS = {"numeric": ["price"], "categorical": ["shop"]}


@pytest.fixture(scope="module")
def learned():
    return Learned(make_config(**CLICKS), clicks(10_000))


def offers(count, seed=0):
    return [row for batch in Shipping(seed).events(count) for row in batch.to_pylist()]


def publish(pipeline, events):
    pipeline.publish([json.dumps(event).encode() for event in events], partitions=1)


def export(pipeline):
    pipeline.run("export", "--no-feature-names", "-o", pipeline.folder / "model")
    return load_state(pipeline.folder / "model")


def same_weights(first, second):
    return first.weights.slots.tobytes() == second.weights.slots.tobytes()


def test_export_stays_on_the_good_version_and_rollback_restores_it(pipeline):
    pipeline.edit('format = "avro"', 'format = "json"')
    pipeline.edit("[sync]", "[sync]\nsnapshot_mb = 0.01")
    events = offers(40_000)
    publish(pipeline, events[:10_000])
    pipeline.run("run", "--until-end")
    good = export(pipeline)

    publish(pipeline, [event | {"accepted": False} for event in events[10_000:30_000]])
    assert pipeline.report("run", "--until-end")["learned"] == 30_000
    assert same_weights(export(pipeline), good)
    assert pipeline.report("rollback")["held_reason"] == "labels_collapsed"
    assert "is not kept" in pipeline.run("rollback", "--to", 10**6, fails=True)

    pipeline.run("rollback", "--to", "good")  # with no reducer running
    restored = export(pipeline)
    assert same_weights(restored, good) and restored.head.total("learned") == 30_000

    pipeline.start("run")
    publish(pipeline, events[30_000:])
    wait_for(lambda: pipeline.report("status")["learned"] == 40_000)
    assert not same_weights(export(pipeline), good)
    oldest = pipeline.report("rollback")["versions"][0]["version"]
    assert pipeline.report("rollback", "--to", oldest)["restored"] == oldest
    assert export(pipeline).head.restored_version == oldest


def test_a_pipeline_starts_from_a_file_with_fewer_features(pipeline):
    events = offers(8000)
    config = make_config({"field": "accepted"}, {"bits": 22}, numeric=["price"])
    old = Learned(config, events)
    save_state(old.state, pipeline.folder / "old")
    pipeline.edit("[sync]", '[model]\nstart_from = "old"\n[sync]')
    pipeline.publish([])
    pipeline.run("run", "--until-end")
    assert Model(export(pipeline)).predict(events) == pytest.approx(old.model.predict(events))


def test_old_weights_keep_their_meaning_when_numbers_are_added_around_them(learned):
    config = make_config(numeric=["age", "price", "size"], linear=["a"], categorical=["b", "shop"])
    events = [event | {"age": n % 50, "size": n % 7, "a": n} for n, event in enumerate(clicks(500))]
    seeded = Model(Rounds(config, 1, print, learned.state).finish())
    assert seeded.predict(events) == pytest.approx(learned.model.predict(events))


def test_an_added_number_is_learned_and_a_dropped_field_does_no_harm(learned):
    events, held_out = clicks(3000, 1), clicks(5000, 2)
    without_price = Learned(make_config(categorical=["shop"]), clicks(10_000))
    added = Learned(make_config(**CLICKS), events, seed=without_price.state)
    assert log_loss(added.model, held_out) < 1.03 * log_loss(learned.model, held_out)
    dropped = Learned(make_config(categorical=["shop"]), events[:500], seed=learned.state)
    assert log_loss(dropped.model, held_out) < 1.03 * log_loss(without_price.model, held_out)


def test_a_model_of_another_size_is_no_start(learned):
    with pytest.raises(ConfigError, match=r"model\.bits is 17, not 16"):
        Learned(make_config(model={"bits": 17}, **CLICKS), [], seed=learned.state)


def test_a_cut_or_corrupted_model_file_is_refused_by_name(learned, tmp_path):
    save_state(learned.state, path := tmp_path / "damaged")
    whole = path.read_bytes()
    places = [*range(40), *np.linspace(40, len(whole) - 1, 100, dtype=int)]
    damaged = [whole[:at] for at in places] + [whole + b"\0"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(ModelError, match=re.escape(str(path))):
            load_state(path)
    assert f"{path} is cut short or corrupted" in streamgrad("inspect", path, fails=True)


def test_a_killed_export_leaves_the_old_file(pipeline, learned):
    pipeline.run("simulate", "shipping", "--events", 2500)
    pipeline.run("run", "--until-end")
    save_state(learned.state, path := pipeline.folder / "model")
    before = path.read_bytes()
    # The kernel kills the process as soon as a file that it writes passes this size.
    script = (
        "import resource, signal, streamgrad.cli.main as cli;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000));"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL); cli.main()"
    )
    arguments = ["export", "--no-feature-names", "-c", pipeline.config_path, "-o", path]
    done = subprocess.run([sys.executable, "-B", "-c", script, *arguments], capture_output=True)
    assert done.returncode == -signal.SIGXFSZ
    assert [os.path.getsize(draft) for draft in pipeline.folder.glob(".model.*")] == [5000]
    assert path.read_bytes() == before
