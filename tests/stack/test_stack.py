"""The containers' commands and configs, run outside containers under a real Prometheus.

The tests share one stack, and the later ones break it.
"""

import json
import math
import os
import re
import shlex
import subprocess
import sys
import urllib.request
from contextlib import ExitStack, closing

import numpy as np
import pytest
from confluent_kafka import TopicPartition

from streamgrad.codecs.json.encoder import encode_json
from streamgrad.kafka.broker import LocalBroker, free_port
from streamgrad.kafka.logs import KafkaLog
from testbed.learning import rows_of
from testbed.pipeline import COMMAND, Pipeline, streamgrad, wait_for
from tests.support.prometheus import (
    DEPLOY,
    dashboards,
    get,
    read_yaml,
    running_prometheus,
    samples,
    scraped,
)

SERVICES = read_yaml("compose.yaml")["services"]
POD = read_yaml("kubernetes/common.yaml")["spec"]["template"]["spec"]["containers"][0]
METRICS_PORT = str(POD["ports"][0]["containerPort"])
SHOWS_KERNELS = {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}

RATE = 0.05
TEXTBOOK = f"""
label.field = "y"
features.linear = ["a", "b"]
model = {{bits = 8, scaling = false, schedule = "constant", rate = {RATE}}}
"""


def textbook_events():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 8000))
    return rows_of(a=a, b=b, y=(random.logistic(size=8000) < 2 * a - b + 0.5).astype(int))


def kernels_in(output):
    return set(re.findall(r"data (?:loaded from|saved to) '.*/(.*\.nbc)'", output))


class Stack:
    """The deployed pipeline, one with a wild rate, and a textbook one that has gone idle."""

    def __init__(self, folder, exits):
        self.folder, self.ports, self.processes = folder, {}, {}
        self._start_kafka(exits)
        self.shipping, self.wild, self.textbook = (
            exits.enter_context(Pipeline(name, self.kafka.address, folder))
            for name in ("shipping", "wild", "textbook")
        )
        assert self.start_from_compose("topic").wait() == 0
        for service in ("simulator", "reducer", "worker"):
            self.start_from_compose(service)
        self.start_from_kubernetes("worker")
        self._start_others()
        wait_for(lambda: sum(scraped(self.ports["worker pod"], "worker_partitions").values()) == 4)
        for name, port in self.ports.items():
            wait_for(lambda port=port: scraped(port, "events_total", "outcome").get("learned"))
            assert get(port, "/readyz")[0] == 200, name
        self.ports["reducer pod"] = free_port()
        self.prometheus = exits.enter_context(running_prometheus(folder, self.ports.values()))
        # Longer than any alert that pages needs to fire.
        watched = 'sum_over_time(streamgrad_reducer_leader{pipeline="shipping"}[1h]) >= 12'
        wait_for(lambda: self.prometheus.query(watched))

    def start_from_compose(self, service, folder=DEPLOY):
        assert SERVICES[service]["environment"] == {"KAFKA_BOOTSTRAP": "kafka:19092"}
        outside, inside, _ = SERVICES[service]["volumes"][0].split(":")
        command = SERVICES[service]["command"].replace(inside, str(folder / outside))
        return self._start(service, shlex.split(command), {})

    def start_from_kubernetes(self, service, folder=DEPLOY):
        pod = read_yaml(f"kubernetes/{service}.yaml")["spec"]["template"]["spec"]
        mount = POD["volumeMounts"][0]["mountPath"]
        arguments = [a.replace(mount, str(folder)) for a in pod["containers"][0]["args"]]
        return self._start(f"{service} pod", arguments, {v["name"]: v["value"] for v in POD["env"]})

    def _start(self, name, arguments, environment):
        for at, argument in enumerate(arguments):
            if argument.endswith(METRICS_PORT) and "-port" in arguments[at - 1] + argument:
                port = self.ports.setdefault(name, free_port())
                argument = argument.removesuffix(METRICS_PORT) + str(port)
            arguments[at] = argument.replace("0.0.0.0", "127.0.0.1")
        environment |= SHOWS_KERNELS | {"KAFKA_BOOTSTRAP": self.kafka.address}
        with (self.folder / f"{name}.out").open("w") as output:
            process = subprocess.Popen(
                [COMMAND, *arguments], env=os.environ | environment, stdout=output
            )
        self.processes[name] = process
        self.shipping.services.append(process)
        return process

    def _start_kafka(self, exits):
        ports = {port: free_port() for port in ("19092", "9092", "9093")}
        settings = {
            key.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
                r"[\w.]+:(\d+)", lambda m: f"127.0.0.1:{ports[m[1]]}", value
            )
            for key, value in SERVICES["kafka"]["environment"].items()
            if key != "KAFKA_LOG_DIRS"
        }
        self.kafka = exits.enter_context(LocalBroker(self.folder, ports["19092"], settings))

    def _start_others(self):
        self.wild.run("simulate", "shipping", "--events", 10_000)
        self.wild.run("run", "--until-end")  # so that there is a good version to hold
        self.wild.edit("[sync]", '[model]\nschedule = "constant"\nrate = 30.0\n[sync]')
        self.wild.run("simulate", "shipping", "--events", 20_000)
        self.textbook.config_path.write_text(
            f'name = "textbook"\nkafka."bootstrap.servers" = "{self.kafka.address}"\n'
            f'source = {{topic = "textbook", format = "json"}}{TEXTBOOK}'
        )
        self.textbook.publish(encode_json(textbook_events()), partitions=1)
        for pipeline in (self.wild, self.textbook):
            for service in ("reducer", "worker"):
                port = self.ports[f"{pipeline.name} {service}"] = free_port()
                pipeline.start(service, "--metrics-port", port)

    def fired_by(self, expected):
        """What the deployed pipeline has fired, once that includes `expected`."""
        wait_for(lambda: expected <= self.prometheus.fired("shipping"))
        return self.prometheus.fired("shipping")


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with ExitStack() as exits:
        yield Stack(tmp_path_factory.mktemp("stack"), exits)


@pytest.mark.parametrize("pipeline", ["shipping", "textbook"], ids=["busy", "idle"])
def test_a_healthy_pipeline_fires_no_alert(stack, pipeline):
    assert stack.prometheus.fired(pipeline) == set()
    # These wait for longer than the stack has run, but must not even be on their way.
    slow = f'ALERTS{{pipeline="{pipeline}", severity="ticket"}}'
    assert stack.prometheus.query(slow) == []


def test_every_panel_gets_data(stack):
    elsewhere = ("streamgrad-loop", "streamgrad-challengers")  # with their own services
    panels = [panel for d in dashboards() if d["uid"] not in elsewhere for panel in d["panels"]]
    good = stack.shipping.messages("shipping")[0].value()
    stack.shipping.publish([good[:3]])  # so that one reason has a line
    stack.prometheus.check_panels(panels, "shipping")
    assert len(panels) > 20


def test_the_exported_figures_equal_those_of_a_plain_learner(stack):
    weights, scored, past, served_costs = np.zeros(3), [], [], []
    for age, event in enumerate(textbook_events()):
        features = np.array([1, event["a"], event["b"]])
        past.append(weights.copy())
        old_total = past[age - min(age // 4, 1000)] @ features
        served_costs.append(np.logaddexp(0, old_total) - event["y"] * old_total)
        scored.append((1 / (1 + math.exp(-weights @ features)), event["y"]))
        weights -= RATE * (scored[-1][0] - event["y"]) * features
    predictions, labels = np.array(scored).T
    costs, mean = -np.log(np.where(labels, predictions, 1 - predictions)), labels.mean()
    baseline = -np.log(np.where(labels, mean, 1 - mean)).mean()
    expected = {
        'streamgrad_cost{window="1000"}': costs[-1000:].mean(),
        'streamgrad_cost{window="5000"}': costs[-5000:].mean(),
        "streamgrad_scored_cost_total / streamgrad_scored_weight_total": costs.mean(),
        "streamgrad_baseline_cost": baseline,
        "streamgrad_served_cost": np.mean(served_costs),
        "streamgrad_normalized_entropy": np.mean(served_costs) / baseline,
        "streamgrad_mean_label": mean,
        "streamgrad_mean_prediction": predictions.mean(),
        "streamgrad_learning_rate": RATE,
        'streamgrad_events_total{outcome="learned"}': len(costs),
    }
    for query, value in expected.items():
        found = [v for by, v in stack.prometheus.query(query) if by["pipeline"] == "textbook"]
        assert found and found == pytest.approx([value] * len(found), rel=1e-5), query


@pytest.mark.parametrize("service", ["worker", "reducer"])
def test_metrics_pass_promtool_and_are_all_documented(stack, service):
    text = get(stack.ports[service], "/metrics")[1]
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    manual = (DEPLOY.parent / "docs/reference/monitoring.md").read_text()
    names = re.findall(r"^# TYPE streamgrad_(\w+)", text, re.M)
    assert len(names) > 20 and [name for name in names if f"`{name}`" not in manual] == []


def test_the_probes_of_compose_and_kubernetes_succeed(stack):
    for service in ("worker", "reducer"):
        port, check = stack.ports[service], SERVICES[service]["healthcheck"]["test"][-1]
        subprocess.run([sys.executable, "-c", check.replace(METRICS_PORT, str(port))], check=True)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert get(port, POD[probe]["httpGet"]["path"]) == (200, "ok\n")
    assert get(port, "/")[0] == 404


def test_the_servers_predict(stack):
    started = stack.start_from_compose("server"), stack.start_from_kubernetes("server")
    for port in (stack.ports["server"], stack.ports["server pod"]):
        wait_for(lambda port=port: get(port, "/readyz")[0] == 200)
        body = json.dumps({"events": [{"price": 10}, {"price": 50}]}).encode()
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/predict", body) as response:
            cheap, dear = json.load(response)["predictions"]
        assert cheap > dear
    for process in started:
        process.kill()


def test_the_scorers_share_a_topic(stack):
    started = stack.start_from_compose("scorer"), stack.start_from_kubernetes("scorer")
    for port in (stack.ports["scorer"], stack.ports["scorer pod"]):
        wait_for(
            lambda port=port: re.search(r'outcome="scored".*} [1-9]', get(port, "/metrics")[1])
        )
        assert get(port, "/readyz")[0] == 200
    for process in started:
        process.kill()


def test_the_joins_start_with_a_config_that_has_the_table(stack, tmp_path):
    config = (DEPLOY / "pipeline.toml").read_text().replace('"shipping"', '"joined"')
    config = config.partition("format =")[0] + 'format = "json"\n'
    (tmp_path / "pipeline.toml").write_text(f"{config}[join]\nwindow_s = 60\n")
    started = [s("join", tmp_path) for s in (stack.start_from_compose, stack.start_from_kubernetes)]
    for port in (stack.ports["join"], stack.ports["join pod"]):
        wait_for(lambda port=port: get(port, "/readyz")[0] == 200)
    for process in started:
        assert process.poll() is None
        process.kill()


def test_the_autoscaler_watches_a_group_that_commits_offsets(stack):
    trigger = read_yaml("kubernetes/autoscaling.yaml")["spec"]["triggers"][0]["metadata"]
    with closing(stack.shipping.cluster.consumer(trigger["consumerGroup"])) as consumer:
        asked = [TopicPartition(trigger["topic"], number) for number in range(8)]
        assert all(partition.offset > 0 for partition in consumer.committed(asked, 30))


def test_compile_covers_every_kernel_that_the_containers_use(stack):
    used = kernels_in("".join(path.read_text() for path in stack.folder.glob("*.out")))
    compiled = kernels_in(streamgrad("compile", env=os.environ | SHOWS_KERNELS))
    assert len(used) > 10 and used - compiled == set()


def test_a_wild_rate_fires_diverging_and_holds_the_servers(stack):
    wait_for(lambda: len(stack.prometheus.fired("wild")) >= 2)
    assert stack.prometheus.fired("wild") == {"Diverging", "ModelHeld"}


def test_a_flood_of_bad_records_fires_rejects(stack):
    before = stack.prometheus.fired("shipping")
    stack.shipping.publish([b"\x01not avro"] * 5000)
    assert stack.fired_by({"Rejects"}) - before == {"Rejects"}


def test_a_killed_reducer_fires_two_alerts_until_another_starts(stack):
    before = stack.prometheus.fired("shipping")
    stack.processes["reducer"].kill()
    assert stack.fired_by({"NoReducer", "StaleModel"}) - before == {"NoReducer", "StaleModel"}
    assert min(scraped(stack.ports["worker"], "lag_seconds", "partition").values()) > 3
    stack.start_from_kubernetes("reducer")
    stuck = 'ALERTS{alertname=~"Streamgrad(NoReducer|StaleModel)", pipeline="shipping"}'
    wait_for(lambda: not stack.prometheus.query(stuck))


def test_events_deleted_unread_fire_data_lost(stack):
    worker = stack.textbook.services[-1]
    worker.terminate()
    worker.wait()
    stack.textbook.publish(encode_json(textbook_events()[:100]))
    KafkaLog(stack.textbook.cluster, "textbook", "unused").trim(8070)
    stack.textbook.start("worker", "--metrics-port", stack.ports["textbook worker"])
    alert = 'ALERTS{alertname="StreamgradDataLost", pipeline="textbook", alertstate="firing"}'
    wait_for(lambda: stack.prometheus.query(alert))
    assert scraped(stack.ports["textbook reducer"], "events_total", "outcome")["lost"] == 70


def test_without_a_broker_services_are_alive_and_scraped_but_not_ready(stack):
    port = stack.ports["wild worker"]
    stack.kafka.stop()
    wait_for(lambda: get(port, "/readyz") == (503, "Kafka does not answer\n"))
    text = get(port, "/metrics")[1]
    assert samples(text, "broker_up")[0].value == 0
    assert samples(text, "cost") and not samples(text, "lag_events")
    assert get(port, "/healthz")[0] == 200
