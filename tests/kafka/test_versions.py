"""Exports, rollbacks and warm starts of a pipeline."""

import json
import os
import signal
import subprocess
import sys

import pytest

from streamgrad.api import Model
from streamgrad.model.file import load_state, save_state
from streamgrad.producers.simulators.shipping import Shipping
from testbed.learning import Learned, clicks, make_config
from testbed.pipeline import wait_for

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
    return first.parameters.slots["linear"].tobytes() == second.parameters.slots["linear"].tobytes()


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


def test_after_labels_of_another_scale_the_model_goes_on_from_before_them(pipeline):
    pipeline.edit('format = "avro"', 'format = "json"')
    pipeline.edit("[sync]", '[model]\nloss = "squared"\nbits = 16\n[sync]')
    pipeline.start("run")

    def after(events, scale=1):
        learned = pipeline.report("status")["learned"] + len(events)
        publish(pipeline, [event | {"accepted": scale * event["accepted"]} for event in events])
        return wait_for(lambda: (s := pipeline.report("status"))["learned"] == learned and s)

    events = offers(50_000)
    publish(pipeline, [])
    assert after(events[:10_000])["held_reason"] is None
    assert after(events[10_000:30_000], scale=100)["held_reason"] == "labels_changed"
    assert after(events[30_000:40_000])["held_reason"] == "cost_diverged"
    after(events[40_000:])
    assert after(events[:2000])["held_reason"] is None
    model = export(pipeline)
    assert model.head.restored_version is not None
    assert Model(model).predict(events).max() < 2
