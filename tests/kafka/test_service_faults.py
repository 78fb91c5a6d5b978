"""What operators and clients get wrong, and what brokers do, never spoils the model in silence."""

import json
import shutil
import subprocess
import time

import pytest
from confluent_kafka import TopicPartition

from streamgrad.kafka.broker import LocalBroker
from streamgrad.producers.simulators import SIMULATORS
from testbed.join_traffic import JoinRig
from testbed.pipeline import COMMAND, Pipeline, wait_for
from tests.support.ports import free_ports
from tests.support.prometheus import dashboards, get, running_prometheus, scraped
from tests.support.serving import Server

OFFER = {"context": {"user": 1}, "min": 10, "max": 50}


def with_loop(pipeline, simulator="shipping"):
    text = SIMULATORS[simulator][1](pipeline.name, pipeline.broker, True)
    pipeline.config_path.write_text(f"{text}[sync]\nwarmup_s = 0.5\n")
    return pipeline


def renamed(pipeline):
    """A copy of its config, with another name and nothing else changed."""
    other = Pipeline(f"{pipeline.name}b", pipeline.broker, pipeline.folder)
    other.services = pipeline.services
    text = pipeline.config_path.read_text()
    other.config_path.write_text(
        text.replace(f'name = "{pipeline.name}"', f'name = "{other.name}"')
    )
    return other


def ready_server(pipeline):
    server = Server(pipeline.folder, "-c", pipeline.config_path).__enter__()
    pipeline.services.append(server.process)
    wait_for(lambda: server.send("/readyz")[0] == 200)
    return server


def labels_of(pipeline, field):
    return [json.loads(message.value())[field] for message in pipeline.messages(pipeline.name)]


def test_careless_outcomes_stop_nothing(pipeline):
    with_loop(pipeline, "search").edit("[kafka]", '[kafka]\n"socket.timeout.ms" = 60000')
    pipeline.edit("window_s = 1.0", "window_s = 3.0")
    run = pipeline.start("run", f"--metrics-port={(port := free_ports())}")
    first, second = ready_server(pipeline), ready_server(pipeline)
    page = {"candidates": [{"phone": 1}, {"phone": 2}]}
    for number in range(8):
        first.ask("/rank", page | {"id": str(number)})
        outcome = {"id": str(number)} | ({"position": 1} if number < 5 else {})
        assert first.send("/outcome", outcome)[0] == (200 if number < 5 else 422)
        second.ask("/outcome", outcome)  # which cannot tell
    wait_for(lambda: scraped(port + 2, "join_decisions_total", "result").get("unclear") == 3)
    wait_for(lambda: first.ask("/healthz")["learned"] == 10)
    assert run.poll() is None and sorted(labels_of(pipeline, "clicked")) == [0] * 5 + [1] * 5
    [panels] = [each["panels"] for each in dashboards() if each["uid"] == "streamgrad-loop"]
    with running_prometheus(
        pipeline.folder, [port, port + 2, first.address.split(":")[1]]
    ) as prometheus:
        wait_for(
            lambda: (
                first.ask("/rank", page)
                and prometheus.query("rate(streamgrad_requests_total[1m]) > 0")
            )
        )
        prometheus.check_panels(
            [p for p in panels if p["title"] != "Time to answer"], pipeline.name
        )


def test_a_renamed_pipeline_shares_the_loop_and_doubles_nothing(pipeline):
    with_loop(pipeline).edit("window_s = 1.0", "window_s = 3.0")
    pipeline.start("run")
    old = ready_server(pipeline)
    (copy := renamed(pipeline)).start("run")
    new = ready_server(copy)
    for _ in range(50):
        new.ask("/outcome", {"id": old.ask("/price", OFFER)["id"]})
    wait_for(lambda: old.ask("/healthz")["learned"] == new.ask("/healthz")["learned"] == 50)
    assert labels_of(pipeline, "accepted") == [1] * 50

    copy.edit("window_s = 3.0", "window_s = 0.1")
    assert copy.report("join", "--until-end")["joined"] == 0
    copy.edit(f'topic = "{pipeline.name}"', f'topic = "{copy.name}"')
    stranger = ready_server(copy)
    assert stranger.send("/outcome", {"id": old.ask("/price", OFFER)["id"]})[0] == 422


def test_another_pipeline_can_take_a_join_over(pipeline):
    rig = JoinRig(pipeline.name, pipeline.broker, pipeline.folder)
    then_ms = int(1000 * time.time()) - 60_000
    rig.write("decisions", [(then_ms, "a", "{}")])
    assert pipeline.report("join", "--until-end")["joined"] == 1
    (copy := renamed(pipeline)).edit("window_s = 2.0", "window_s = 3.0")
    rig.write("decisions", [(then_ms + 20_000, "b", "{}")])
    assert copy.report("join", "--until-end")["joined"] == 0
    assert copy.report("join", "--until-end", "--take-over")["joined"] == 1
    assert labels_of(pipeline, "clicked") == [0, 0]


def test_retention_suits_the_window_and_what_it_takes_is_counted(pipeline):
    rig = JoinRig(pipeline.name, pipeline.broker, pipeline.folder)
    now_ms, topic = int(1000 * time.time()), f"{pipeline.name}.decisions"
    rig.write("decisions", [(now_ms - 60_000, "1", "{}")])
    pipeline.run("join", "--until-end")
    rig.write("decisions", [(now_ms, "1", "{}")] * 7)
    [gone] = [
        p for p, end in rig.cluster.end_offsets(rig.cluster.partitions([topic])).items() if end
    ]
    for answer in rig.cluster.admin.delete_records([TopicPartition(*gone, 8)]).values():
        answer.result()
    join = pipeline.start("join", f"--metrics-port={(port := free_ports())}")
    wait_for(lambda: scraped(port, "join_decisions_total", "result").get("lost") == 7)
    join.kill()

    pipeline.edit("window_s = 2.0", "window_s = 864000")
    assert "would be deleted before" in pipeline.run("join", "--until-end", fails=True)
    pipeline.edit("[join]", f'[join]\ndecisions = "{topic}2"\noutcomes = "{pipeline.name}.clicks"')
    pipeline.run("join", "--until-end")
    assert int(rig.cluster.settings(f"{topic}2")["retention.ms"]) > 864_000_000


def test_outcomes_stamped_in_seconds_are_joined_and_counted(pipeline):
    rig = JoinRig(pipeline.name, pipeline.broker, pipeline.folder)
    then_ms = int(time.time() - 60) * 1000
    rig.write("decisions", [(then_ms, str(n), "{}") for n in range(20)])
    rig.write("outcomes", [(then_ms // 1000 + 1, str(n), "") for n in range(10)])
    found = pipeline.report("join", "--until-end")
    assert (found["positive"], found["examples"], found["misdated outcomes"]) == (10, 20, 10)


def test_a_long_window_writes_early_and_each_outcome_once(pipeline):
    rig = JoinRig(pipeline.name, pipeline.broker, pipeline.folder)
    pipeline.edit("window_s = 2.0", "window_s = 86400")
    hour_ms, now_ms = 3_600_000, int(1000 * time.time())
    decisions = [(now_ms - 20 * hour_ms + 9000 * n, str(n), "{}") for n in range(8000)]
    late = [
        (time_ms + hour_ms * (n % 5), key, "") for n, (time_ms, key, _) in enumerate(decisions[::8])
    ]
    rig.write("outcomes", sorted(outcome for outcome in late if outcome[0] < now_ms))
    rig.write("decisions", decisions)
    pipeline.start("join")
    wait_for(lambda: len(labels_of(pipeline, "clicked")) > 7000)
    latest = [m for m in pipeline.messages(pipeline.name) if m.offset() > 1200]
    assert sum(json.loads(m.value())["clicked"] for m in latest) / len(latest) == pytest.approx(
        1 / 8, rel=0.15
    )


def test_a_config_with_the_models_name_and_another_topic_is_refused(pipeline):
    pipeline.run("simulate", "shipping", "--events", 3000)
    pipeline.run("run", "--until-end")
    own, other = (f'topic = "{pipeline.name}{end}"' for end in ("", "-other"))
    pipeline.edit(own, other)
    pipeline.run("simulate", "shipping", "--events", 500)
    for role in ("worker", "reducer", "run"):
        assert f'source.former_topics = ["{pipeline.name}"]' in pipeline.run(role, fails=True)
    pipeline.edit(other, f'{other}\nformer_topics = ["{pipeline.name}"]')
    assert pipeline.report("run", "--until-end")["learned"] == 3500


def test_without_its_broker_the_loop_pages_and_after_a_wipe_run_says_why(tmp_path):
    with (
        LocalBroker(tmp_path / "kafka") as broker,
        with_loop(Pipeline("shop", broker.address, tmp_path)) as pipeline,
    ):
        command = [
            COMMAND,
            "run",
            f"--config={pipeline.config_path}",
            f"--metrics-port={(port := free_ports())}",
        ]
        pipeline.services.append(
            run := subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        )
        server = ready_server(pipeline)
        wait_for(lambda: get(port + 2, "/readyz")[0] == 200)
        with running_prometheus(tmp_path, [port + 2, server.address.split(":")[1]]) as prometheus:
            wait_for(lambda: len(prometheus.query("up == 1")) == 2)
            assert prometheus.fired("shop") == set()
            broker.stop()
            server.ask("/price", OFFER)
            wait_for(lambda: {"JoinStalled", "DecisionsNotLogged"} <= prometheus.fired("shop"))
        assert get(port + 2, "/readyz") == (503, "Kafka does not answer\n")
        assert "not logged" in server.ask("/healthz")["problem"]
        shutil.rmtree(tmp_path / "kafka")
        with LocalBroker(tmp_path / "kafka", port=int(broker.address.split(":")[1])):
            assert "is gone" in run.communicate(timeout=90)[1] and run.returncode == 1


def test_a_server_goes_on_logging_after_its_partition_has_lost_its_tail(tmp_path):
    with (
        LocalBroker(tmp_path / "kafka") as broker,
        with_loop(Pipeline("shop", broker.address, tmp_path)) as pipeline,
    ):
        pipeline.edit("partitions = 4", "partitions = 1")
        run = pipeline.start("run")
        server = ready_server(pipeline)
        run.kill()
        [segment] = (tmp_path / "kafka").glob("**/shop.decisions-0/*.log")
        for batch in (1, 2):
            size = segment.stat().st_size
            for _ in range(10):
                server.ask("/price", OFFER)
            wait_for(lambda batch=batch: len(pipeline.messages("shop.decisions")) == 10 * batch)
        broker.kill()
        with segment.open("r+b") as file:
            file.truncate(size)
        with LocalBroker(tmp_path / "kafka", port=int(broker.address.split(":")[1])):
            ids = {server.ask("/price", OFFER)["id"].encode() for _ in range(5)}
            wait_for(lambda: "replaced" in (server.ask("/healthz")["problem"] or ""))
            wait_for(
                lambda: ids <= {message.key() for message in pipeline.messages("shop.decisions")}
            )
