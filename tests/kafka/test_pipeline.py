"""The commands, on real Kafka."""

import json
import re
import signal
import time
import urllib.request

import numpy as np
import pytest

from streamgrad.codecs.json.encoder import encode_json
from streamgrad.kafka.broker import free_port
from streamgrad.model.encoding import from_avro
from streamgrad.model.records import Reject
from streamgrad.producers.simulators.shipping import Shipping
from testbed.pipeline import FLIGHT_ROWS, FLIGHTS, report, streamgrad, wait_for
from testbed.random_avro import write
from tests.support.serving import Server

OFFER = {"user": 1, "origin": "Austin", "destination": "Miami", "price": 20.0, "accepted": True}


def init_flights(pipeline):
    arguments = ("--label", "y", "--name", pipeline.name, "--bootstrap", pipeline.broker)
    pipeline.config_path.write_text(streamgrad("init", FLIGHTS, *arguments))


def test_flights_go_from_a_file_through_two_workers_to_a_model(pipeline, tmp_path):
    init_flights(pipeline)
    assert pipeline.report("produce", FLIGHTS, "--partitions", 8)["published"] == FLIGHT_ROWS
    assert pipeline.report("status")["lag"] == FLIGHT_ROWS
    pipeline.run("run", "--workers", 2, "--until-end")
    status = pipeline.report("status")
    assert [status[key] for key in ("learned", "rejected", "skipped", "lag")] == [
        FLIGHT_ROWS,
        0,
        0,
        0,
    ]
    pipeline.run("export", "-o", tmp_path / "model")
    assert report("evaluate", tmp_path / "model", FLIGHTS)["auc"] > 0.65
    names = report("inspect", tmp_path / "model")["weights"]
    assert len(names) == 20 and all(re.fullmatch(r".+=[\w-]+", name) for name in names)


def test_one_partition_gives_the_same_model_as_train(pipeline, tmp_path):
    init_flights(pipeline)
    pipeline.run("produce", FLIGHTS, "--partitions", 1)
    live = pipeline.report("run", "--until-end")
    pipeline.run("export", "-o", tmp_path / "live")
    offline = pipeline.report("train", FLIGHTS, "-o", tmp_path / "offline")
    assert live["loss"] == pytest.approx(offline["loss"], rel=1e-9)
    assert streamgrad("predict", tmp_path / "live", FLIGHTS) == streamgrad(
        "predict", tmp_path / "offline", FLIGHTS
    )


def test_bad_events_go_to_the_rejects_topic_and_the_rest_are_learned(pipeline):
    good = write(pipeline.config.avro_schema(), OFFER)
    pipeline.publish([good, good[:5], None, b"\0\0\0\0\1" + good, good], partitions=1)
    status = pipeline.report("run", "--until-end")
    assert (status["learned"], status["rejected"], status["skipped"]) == (2, 2, 1)
    rejects = [from_avro(Reject, m.value()) for m in pipeline.messages(f"{pipeline.name}.rejects")]
    assert (rejects[0].topic, rejects[0].offset, rejects[0].payload) == (pipeline.name, 1, good[:5])
    assert rejects[1].offset == 3 and "registry" in rejects[1].message


def test_a_worker_that_can_read_nothing_stops_and_leaves_the_backlog(pipeline):
    pipeline.publish([b"\x01not avro"] * 10_000, partitions=2)
    assert "events were rejected" in pipeline.run("run", "--until-end", fails=True)
    assert pipeline.report("status")["lag"] == 10_000


def test_idle_partitions_hold_nothing_up_and_a_second_run_goes_on(pipeline):
    payloads = [write(pipeline.config.avro_schema(), OFFER)] * 3000
    for runs in (1, 2):
        pipeline.publish(payloads, partitions=4, keys=[b"one key"] * len(payloads))
        assert pipeline.report("run", "--workers", 2, "--until-end")["learned"] == 3000 * runs


def scrape(port):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
            return response.read().decode()
    except OSError:
        return ""


def test_services_export_the_running_cost_and_stop_cleanly(pipeline, tmp_path):
    pipeline.run("simulate", "shipping", "--events", 8000, "--partitions", 1)
    streamgrad("simulate", "shipping", "--events", 8000, "-o", tmp_path / "offers.csv")
    pipeline.run(
        "train", tmp_path / "offers.csv", "-o", tmp_path / "model", "--predictions", tmp_path / "p"
    )
    accepted = np.array(
        [line.endswith("true") for line in (tmp_path / "offers.csv").read_text().split()[1:]]
    )
    predictions = np.loadtxt(tmp_path / "p")
    costs = -np.log(np.where(accepted, predictions, 1 - predictions))

    ports = {service: free_port() for service in ("worker", "reducer")}
    services = [pipeline.start(service, "--metrics-port", port) for service, port in ports.items()]
    for port in ports.values():
        wait_for(lambda port=port: re.search(r'outcome="learned".* 8000', scrape(port)))
        for name in ("streamgrad_cost", "streamgrad_partition_cost"):
            for window in (1000, 5000):
                value = re.search(rf'^{name}{{.*window="{window}"}} (.*)', scrape(port), re.M)[1]
                assert float(value) == pytest.approx(costs[-window:].mean())
    for service in services:
        service.send_signal(signal.SIGTERM)
        assert service.wait(20) == 0


def test_a_changed_feature_list_is_refused_by_name(pipeline):
    pipeline.run("simulate", "shipping", "--events", 2500)
    pipeline.run("run", "--until-end")
    pipeline.edit('"user", ', "")
    for service in ("worker", "reducer"):
        message = pipeline.run(service, fails=True)
        assert 'categorical lacks "user"' in message and "start_from" in message


def test_json_events_are_learned(pipeline):
    pipeline.edit('format = "avro"', 'format = "json"')
    pipeline.publish([json.dumps(OFFER).encode()] * 2100 + [b"{"])
    status = pipeline.report("run", "--until-end")
    assert (status["learned"], status["rejects"]) == (2100, {"bad_json": 1})


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"price"]', '"prise"]', 'did you mean "price"'),
        ("numeric =", "numerik =", 'did you mean "numeric"'),
        ("[kafka]", '[kafka]\n"no.such" = 1', "no.such"),
        ("[kafka]", '[kafka]\n"client.id" = "${NOT_SET_ANYWHERE}"', "NOT_SET_ANYWHERE"),
        ('topic = "', 'topic = "absent-', "has no topic"),
    ],
)
def test_a_wrong_config_gets_a_short_message(pipeline, old, new, said):
    pipeline.edit(old, new)
    message = pipeline.run("worker", fails=True)
    assert said in message and len(message.splitlines()) <= 2


def test_an_unreachable_broker_is_named_within_seconds(pipeline):
    address = f"127.0.0.1:{free_port()}"
    pipeline.edit(pipeline.broker, address)
    began_s = time.monotonic()
    assert f"cannot reach Kafka at {address}" in pipeline.run("status", fails=True)
    assert time.monotonic() - began_s < 30


def test_the_demo_learns_the_true_acceptance():
    rows = re.findall(r"^\$\d+ +([\d.]+)% +([\d.]+)%", streamgrad("demo", "--events", 40_000), re.M)
    assert len(rows) == 9
    assert all(abs(float(learned) - float(true)) < 8 for learned, true in rows)


def test_workers_import_nothing_from_the_folder_that_run_starts_in(pipeline, tmp_path):
    (tmp_path / "streamgrad.py").write_text("raise SystemExit('the wrong module')")
    pipeline.run("simulate", "shipping", "--events", 3000)
    assert json.loads(pipeline.run("run", "--until-end", "--json", cwd=tmp_path))["learned"] == 3000


def test_a_network_of_classes_is_learned_by_two_workers_and_served(pipeline):
    pipeline.edit('format = "avro"', 'format = "json"')
    pipeline.edit('field = "accepted"', 'field = "band"')
    pipeline.edit("[sync]", '[model]\nfamily = "network"\nloss = "multiclass"\nbits = 16\n[sync]')
    events = [row for batch in Shipping().events(30_000) for row in batch.to_pylist()]
    for n, event in enumerate(events):
        event["band"] = (
            "luxury"
            if event["price"] > 45 and n > 10_000
            else "dear"
            if event["price"] > 25
            else "cheap"
        )
    pipeline.publish(encode_json(events), partitions=4)
    status = pipeline.report("run", "--workers", 2, "--until-end")
    assert status["learned"] == len(events) and status["served_loss"] < 0.3
    with Server(pipeline.folder, "-c", pipeline.config_path) as server:
        wait_for(lambda: server.ask("/healthz")["learned"] == len(events))
        asked = [{"price": price, "user": 1} for price in (12, 35, 49)]
        answers = server.ask("/predict", {"events": asked})["predictions"]
        assert [max(chances, key=chances.get) for chances in answers] == ["cheap", "dear", "luxury"]
        assert server.send("/rank", {"candidates": asked})[0] == 422
