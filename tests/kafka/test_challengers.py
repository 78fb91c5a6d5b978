"""A challenger is compared, promoted and rolled back, while the live pipeline carries on."""

import json
import os
import re
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest

from streamgrad.kafka.broker import free_port
from streamgrad.model.file import load_state
from testbed.counted_pipeline import CountedPipeline, await_progress, feeding
from testbed.pipeline import COMMAND, FLIGHTS, Pipeline, wait_for
from tests.support.prometheus import dashboards, running_prometheus
from tests.support.serving import Server

ROOT = Path(__file__).parents[2]
LOOP = """\
name = "{name}"
kafka."bootstrap.servers" = "{broker}"
source = {{ topic = "{topic}", format = "json" }}
label.field = "y"
features.categorical = {fields}
model = {{ family = "{family}", bits = 14 }}
sync.warmup_s = 0.5
join = {{ window_s = 1, grace_s = 1, partitions = 2 }}
"""


class Clients(threading.Thread):
    """Users whose answers depend on a field that the live model does not read."""

    def __init__(self, server):
        super().__init__(daemon=True)
        self.server, self.events, self.outcomes, self.failures = server, 0, 0, []
        self.stopping = threading.Event()
        self.start()

    def run(self):
        random = np.random.default_rng(0)
        while not self.stopping.wait(0.01):
            ages, id_ = random.integers(2, size=20).tolist(), f"page {self.events}"
            events = [{"shop": int(random.integers(5)), "age": age} for age in ages]
            calls = [("/predict", {"events": events, "id": id_})]
            taken = [at for at, age in enumerate(ages, 1) if random.random() < 0.02 + 0.3 * age]
            calls += [("/outcome", {"id": id_, "position": at}) for at in taken]
            answers = [self.server.send(*call) for call in calls]
            self.failures += [answer for answer in answers if answer[0] != 200]
            self.events, self.outcomes = self.events + len(events), self.outcomes + len(taken)


def test_a_network_takes_over_from_a_linear_model_under_load_and_gives_way_again(pipeline):
    live, other = pipeline, Pipeline(f"{pipeline.name}-new", pipeline.broker, pipeline.folder)
    for one, family, fields in ((live, "linear", ["shop"]), (other, "network", ["shop", "age"])):
        values = {"name": one.name, "broker": one.broker, "topic": live.name, "family": family}
        one.config_path.write_text(LOOP.format(**values, fields=json.dumps(fields)))
    port = free_port()
    live.start("run", "--workers", 2)

    def minds_age():
        young, old = server.ask("/predict", {"events": [{"shop": 1, "age": n} for n in (0, 1)]})[
            "predictions"
        ]
        return old > 2 * young

    with other, Server(live.folder, "-c", live.config_path) as server:
        wait_for(lambda: server.send("/readyz")[0] == 200)
        clients = Clients(server)
        wait_for(lambda: server.ask("/healthz")["learned"] > 2000)
        other.start("run")
        wait_for(lambda: other.report("status")["learned"] > 2000)
        watcher = live.start("compare", other.config_path, "--metrics-port", port)
        assert live.report("compare", other.config_path)["better"] == other.name
        with running_prometheus(live.folder, [port]) as prometheus:
            [board] = [d for d in dashboards() if d["uid"] == "streamgrad-challengers"]
            prometheus.check_panels(board["panels"], live.name)
        watcher.terminate()
        assert not minds_age() and watcher.wait() == 0

        done = live.report("promote", other.config_path)
        assert 'features.categorical adds "age"' in done["changes"]
        wait_for(minds_age)
        explained = server.ask("/explain", {"event": {"shop": 1, "age": 0}})
        odds = np.exp(sum(explained["shares"].values()))
        assert explained["prediction"] == pytest.approx(odds / (1 + odds), 1e-4)
        learned = server.ask("/healthz")["learned"]
        wait_for(lambda: server.ask("/healthz")["learned"] > learned + 2000)
        assert live.report("rollback", "--to", "previous")["restored"] == done["replaced_version"]
        wait_for(lambda: not minds_age())

        clients.stopping.set()
        clients.join()
        wait_for(lambda: server.ask("/healthz")["learned"] >= clients.events)
        assert server.ask("/healthz")["learned"] == clients.events and not clients.failures
    examples = [json.loads(message.value()) for message in live.messages(live.name)]
    assert (len(examples), sum(e["y"] for e in examples)) == (clients.events, clients.outcomes)
    assert live.services[0].poll() is None


def test_each_event_counts_once_through_a_warm_start_a_promotion_and_its_undoing(pipeline):
    arguments = pipeline.broker, pipeline.folder
    with (
        CountedPipeline(f"{pipeline.name}-a", *arguments) as live,
        Pipeline(f"{pipeline.name}-b", *arguments) as other,
    ):
        live.add_events(3000, partitions=3)
        live.start("run", "--workers", 2)
        live.await_learned()
        live.run("export", "-o", pipeline.folder / "seed")
        other.config_path.write_text(live.config_path.read_text())
        other.edit(f'name = "{live.name}"', f'name = "{other.name}"')
        other.edit('["id"]', '["id", "a"]')
        other.edit("[model]", '[model]\nstart_from = "seed"')
        ids = range(live.events, live.events + 500)
        live.publish([b'{"id":%d,"a":null,"y":1}' % id_ for id_ in ids])
        live.expect(ids)
        assert other.report("run", "--until-end")["learned"] == 500
        with feeding(live, 2000):
            await_progress(live)
            live.run("promote", other.config_path)
            await_progress(live)
        live.await_learned()
        live.check()
        assert live.report("status")["origin"] == other.name
        assert load_state(pipeline.folder / "counted").spec.inputs == ("a", "id")

        live.services[0].terminate()
        assert live.services[0].wait() == 0
        live.edit('["id"]', '["id", "a"]')  # as the operator does afterwards
        live.run("rollback", "--to", "previous")
        live.add_events(1000)
        live.run("run", "--until-end")
        live.check()
        assert load_state(pipeline.folder / "counted").spec.inputs == ("id",)
        assert "no promotion" in live.run("rollback", "--to", "previous", fails=True)
        other.edit('field = "y"', 'field = "z"')
        assert "label.field" in live.run("promote", other.config_path, fails=True)


def test_the_guide_runs_as_it_is_written(pipeline):
    guide = (ROOT / "docs/guides/changing.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.S))
    script = script.replace("127.0.0.1:9092", pipeline.broker).replace(
        '"flights"', f'"{pipeline.name}"'
    )
    (pipeline.folder / "examples").symlink_to(FLIGHTS.parent)
    path = f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=pipeline.folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert re.search(r"add hour .* kept", done.stdout)
    assert re.search(r"-challenger .* better\n", done.stdout)
    assert '"hour" is absent from' in done.stdout and "Restored version" in done.stdout
