"""A pipeline names what it cannot read."""

import json
from urllib.request import urlopen

import pytest

from streamgrad.codecs.json.encoder import encode_json
from testbed.learning import clicks
from testbed.pipeline import streamgrad, wait_for
from tests.support.ports import free_ports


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
    pipeline.publish(encode_json({"shop": row["shop"], "y": row["y"]} for row in clicks(1500)))
    port = free_ports()
    pipeline.start("run", "--metrics-port", port)
    wait_for(lambda: 'lack what nearly all before had: "price"' in pipeline.run("status"))
    wait_for(lambda: 'The latest events lack "price"' in capfd.readouterr().err)
    with urlopen(f"http://127.0.0.1:{port + 1}/metrics") as page:
        assert b'streamgrad_field_vanished{field="price"' in page.read()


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
