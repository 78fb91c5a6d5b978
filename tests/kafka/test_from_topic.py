"""Fitting to a range of a topic."""

import time
from datetime import UTC, datetime

import pytest

from streamgrad.codecs.json.encoder import encode_json
from tests.support.selection import RIDGE, noisy_lines


def test_a_range_of_a_topic_is_fitted_as_the_same_rows_in_a_file_are(run, pipeline):
    events = [event | {"at": number} for number, event in enumerate(noisy_lines(300))]
    kafka = f'kafka."bootstrap.servers" = "{pipeline.broker}"\n'
    source = f'source = {{ topic = "{pipeline.name}", format = "json" }}\n'
    pipeline.config_path.write_text(RIDGE + kafka + source)
    pipeline.publish(encode_json(events[:200]), partitions=1)
    time.sleep(0.01)  # timestamps count milliseconds
    between = datetime.now(UTC).isoformat()
    pipeline.publish(encode_json(events[200:]))

    train = ["train", "--from-topic", "--solver=exact", "-o", "topic.model"]
    status = pipeline.report(*train, "--since=50", f"--until={between}")
    from_file = run("train", RIDGE, events[50:200], "--solver=exact", "-o", "file.model")
    assert status["learned"] == 150
    assert status["loss"] == pytest.approx(from_file["loss"], rel=1e-12)
    assert "no events in that range" in pipeline.run(*train, "--since=2999-01-01", fails=True)
    assert pipeline.report("train", "--from-topic", "-o", "sgd.model")["learned"] == 300
    tuned = pipeline.report("tune", "--from-topic", "--solver=exact", "--time-field=at")
    expected = run("tune", RIDGE, events, "--solver=exact", "--split=time")
    assert tuned["test"]["rmse"] == pytest.approx(expected["test"]["rmse"])

    pipeline.publish(encode_json(events[:7]))
    pipeline.edit('label.field = "y"', 'label = { field = "y", id = "at" }')
    status = pipeline.report(*train)
    assert (status["learned"], status["skipped"]) == (300, 7)
